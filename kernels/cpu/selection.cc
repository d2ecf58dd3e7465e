// top_k and argmax: how a tensor's lines reach the vector lanes. A unit is a block of lines.
#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/selection.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/line_selector-inl.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// A block is `slices` whole slices of [outer, length, inner], or `columns` lines of one slice.
struct Plan {
  explicit Plan(const Selection& op) {
    const auto [outer, length, inner] = op.lines;
    const int64_t slice = length * inner;
    const bool small_slices = inner < kLanes && outer > inner && slice <= 1024;
    const int64_t side_by_side =
        small_slices ? std::min(outer, RoundUp(DivideUp<int64_t>(4096, slice), kLanes))
                     : std::min(inner, RoundUp(DivideUp<int64_t>(1024, op.k + 1), 16));

    // Nanoseconds for one line, as measured. A lone vector of lines waits for its own last step.
    const auto k = static_cast<double>(op.k);
    const auto n = static_cast<double>(length);
    const double transposing = 0.085 * n;
    const double wait = side_by_side > kLanes ? 0 : op.k == 1 ? 1.2 : 5.5;
    const double step = std::max(0.9 * k * (1 - k / (2 * n)), wait);
    const double cost_across = n * step / static_cast<double>(std::min(kLanes, side_by_side)) +
                               (small_slices ? transposing : 0);
    const bool batched = LineSelector::Batches(op) && (inner > 1 ? inner : outer) >= kLanes;
    const double choosing = op.k == 1 ? 13 : batched ? 25 + 5 * k : 50 + 9 * k;
    const double cost_along = choosing + 0.08 * n + (inner > 1 ? transposing : 0);
    // Across lines, the sums take their peak from first place.
    across = cost_across < cost_along && (op.largest || !NeedsSums(op));

    columns = inner;
    if (across) {
      (small_slices ? slices : columns) = side_by_side;
    } else if (inner == 1) {
      slices = std::min(
          outer, RoundUp(DivideUp<int64_t>(4096, length), LineSelector::Batches(op) ? kLanes : 1));
    } else {
      columns = std::min(inner, std::clamp<int64_t>(4096 / length, 1, 4) * 16);
    }
    per_slice = DivideUp(inner, columns);
    units = DivideUp(outer, slices) * per_slice;
  }

  bool across = false;  // With a line in each lane, or else along one line at a time.
  int64_t slices = 1;
  int64_t columns = 1;
  int64_t per_slice = 1;
  int64_t units = 0;
};

struct Block {
  int64_t slices;
  int64_t columns;
  int64_t x_first;
  int64_t y_first;
};

class BlockSelector {
 protected:
  BlockSelector(const Selection& op, const Operands& operands)
      : op_(op),
        length_(op.lines.length),
        inner_(op.lines.inner),
        k_(op.k),
        view_(operands.x, op.lines.elements()),
        operands_(operands) {}

  bool has_values() const { return op_.values != Selection::Values::kNone; }

  void Emit(float* values, const int32_t* positions, const Runs& runs) const {
    if (has_values()) Encode(values, runs, operands_.y);
    StorePositions(positions, runs, operands_.indices);
  }

  // The same, from tiles that are the transposes of the runs.
  void EmitTransposed(const float* values, const int32_t* positions, int64_t pitch, Runs runs) {
    runs.tile_pitch = runs.length;
    const int64_t size = runs.length * runs.count;
    if (has_values()) {
      TransposeWords(values, pitch, runs.length, runs.count, values_.Reserve(size), runs.length);
    }
    TransposeWords(positions, pitch, runs.length, runs.count, positions_.Reserve(size),
                   runs.length);
    Emit(values_.data(), positions_.data(), runs);
  }

  const Selection& op_;
  const int64_t length_;
  const int64_t inner_;
  const int64_t k_;
  Viewer view_;
  Scratch<float> tile_;  // The block, transposed.

 private:
  const Operands& operands_;
  Scratch<float> values_;
  Scratch<int32_t> positions_;
};

class Along : BlockSelector {
 public:
  Along(const Selection& op, const Operands& operands)
      : BlockSelector(op, operands), selector_(op) {}

  void Run(const Block& block) {
    const int64_t lines = block.slices * block.columns;
    const View x = inner_ == 1 ? View{view_(block.x_first, lines * length_).data, length_}
                               : TransposeColumns(block);
    float* const values = chosen_values_.Reserve(lines * k_);
    int32_t* const positions = chosen_positions_.Reserve(lines * k_);
    selector_.Select(x, lines, values, positions);
    if (inner_ == 1) return Emit(values, positions, {block.y_first, lines * k_});
    EmitTransposed(values, positions, k_, {block.y_first, lines, k_, inner_});
  }

 private:
  View TransposeColumns(const Block& block) {
    constexpr int64_t kRows = 256;
    // An odd number of cache lines keeps the columns out of each other's cache sets.
    const int64_t pitch = (DivideUp<int64_t>(length_, 16) | 1) * 16;
    float* const lines = tile_.Reserve(block.columns * pitch);
    for (int64_t row = 0; row < length_; row += kRows) {
      const int64_t rows = std::min(kRows, length_ - row);
      const View x = view_(block.x_first + row * inner_, block.columns, rows, inner_);
      TransposeWords(x.data, x.pitch, rows, block.columns, lines + row, pitch);
    }
    return {lines, pitch};
  }

  LineSelector selector_;
  Scratch<float> chosen_values_;  // [line][k]
  Scratch<int32_t> chosen_positions_;
};

class Across : BlockSelector {
 public:
  Across(const Selection& op, const Operands& operands)
      : BlockSelector(op, operands), leaders_(op.k) {}

  void Run(const Block& block) {
    if (block.slices > 1) return RunSlices(block);
    Select(block.columns, [&](int64_t row, int64_t rows) HWY_ATTR {
      return view_(block.x_first + row * inner_, block.columns, rows, inner_);
    });
    Emit(leaders_.values(), leaders_.positions(),
         {block.y_first, block.columns, k_, inner_, leaders_.pitch()});
  }

 private:
  // Transposed, the slices are one slice of [length][inner][slices].
  void RunSlices(const Block& block) {
    const int64_t size = length_ * inner_;
    const int64_t pitch = RoundUp(block.slices, kLanes);
    float* const tile = tile_.Reserve(size * pitch);
    TransposeWords(view_(block.x_first, block.slices * size).data, size, block.slices, size, tile,
                   pitch);
    Select(inner_ * pitch, [&](int64_t row, int64_t /*rows*/) HWY_ATTR {
      return View{tile + row * inner_ * pitch, inner_ * pitch};
    });
    EmitTransposed(leaders_.values(), leaders_.positions(), pitch,
                   {block.y_first, k_ * inner_, block.slices, k_ * inner_});
  }

  // `rows_at(first, count)` gives a View of some rows. Few at a time suit the prefetchers.
  template <typename RowsAt>
  void Select(int64_t columns, const RowsAt& rows_at) {
    const int64_t step = std::clamp<int64_t>(4096 / columns, 8, 64);
    leaders_.Start(columns);
    for (int64_t row = 0; row < length_; row += step) {
      const int64_t rows = std::min(step, length_ - row);
      const View x = rows_at(row, rows);
      op_.largest ? leaders_.Offer<true>(x, rows) : leaders_.Offer<false>(x, rows);
    }
    if (!NeedsSums(op_)) return;

    const int64_t pitch = leaders_.pitch();
    double* const sums = sums_.Reserve(pitch);
    std::fill_n(sums, pitch, 0);
    for (int64_t row = 0; row < length_; row += step) {
      const int64_t rows = std::min(step, length_ - row);
      AddTerms(rows_at(row, rows), rows, sums);
    }
    for (int64_t i = 0; i < pitch; i += kLanes) {
      float* const values = leaders_.values() + i;
      float sum[kLanes];
      std::copy_n(sums + i, kLanes, sum);
      const Real peak = Load(values);
      for (int64_t at = 0; at < k_ * pitch; at += pitch) {
        Store(SoftmaxValue(op_, Load(values + at), peak, Load(sum)), values + at);
      }
    }
  }

  void AddTerms(View x, int64_t rows, double* sums) const {
    const Real beta = op_.beta;
    for (int64_t i = 0; i < leaders_.pitch(); i += kLanes) {
      const Real peak = Load(leaders_.values() + i);
      Real terms = 0.0f;
      for (int64_t row = 0; row < rows; ++row) {
        terms = terms + SoftmaxTerm(Load(x.data + row * x.pitch + i), peak, beta);
      }
      float lanes[kLanes];
      Store(terms, lanes);
#pragma GCC unroll 1
      for (int64_t lane = 0; lane < kLanes; ++lane) sums[i + lane] += lanes[lane];
    }
  }

  Leaders leaders_;
  Scratch<double> sums_;  // A float32 sum of a long column would drift.
};

template <typename Selector>
void RunBlocks(const Selection& op, const Operands& operands, const Plan& plan, Units units) {
  const auto [outer, length, inner] = op.lines;
  Selector selector(op, operands);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t slice = unit / plan.per_slice * plan.slices;
    const int64_t column = unit % plan.per_slice * plan.columns;
    selector.Run({std::min(plan.slices, outer - slice), std::min(plan.columns, inner - column),
                  slice * length * inner + column, slice * op.k * inner + column});
  }
}

}  // namespace

int64_t CountSelectionUnits(const Selection& op) { return Plan(op).units; }

void RunSelection(const Selection& op, const Operands& operands, Units units) {
  const Plan plan(op);
  (plan.across ? RunBlocks<Across> : RunBlocks<Along>)(op, operands, plan, units);
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(CountSelectionUnits);
HWY_EXPORT(RunSelection);

int64_t CountUnits(const Selection& op) { return HWY_DYNAMIC_DISPATCH(CountSelectionUnits)(op); }

void Run(const Selection& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSelection)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
