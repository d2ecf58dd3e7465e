// The softmax of all but long rows: each layout's way from the tensors to a Tile and back.
#if defined(OPSERVE_KERNELS_CPU_SOFTMAX_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_SOFTMAX_TILES_INL_H
#undef OPSERVE_KERNELS_CPU_SOFTMAX_TILES_INL_H
#else
#define OPSERVE_KERNELS_CPU_SOFTMAX_TILES_INL_H
#endif

#include <algorithm>
#include <numeric>
#include <type_traits>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/softmax_layout.h"
#include "kernels/cpu/softmax_passes-inl.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

template <typename Math>
class TileSoftmax {
 public:
  TileSoftmax(const Math& math, const Lines& lines, const Operands& operands)
      : math_(math), lines_(lines), operands_(operands), layout_(lines) {}

  void Run(Units units) {
    Block next = layout_[units.begin];
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const Block block = next;
      if (unit + 1 < units.end) next = layout_[unit + 1];
      if (layout_.kind() == SoftmaxLayout::kSlices) RunSlices(block, next.first);
      if (layout_.kind() == SoftmaxLayout::kNarrow) RunNarrow(block, next.first);
      if (layout_.kind() == SoftmaxLayout::kColumns) RunColumns(block, next.first);
    }
  }

 private:
  using Block = SoftmaxLayout::Block;

  // Each lane takes an equal run of small slices.
  void RunSlices(Block block, int64_t next) {
    const int64_t slice = lines_.length * lines_.inner;
    const int64_t count = block.count * slice;
    const int64_t groups = DivideUp(block.count, kLanes);
    const int64_t run = groups * slice;
    const int64_t width = lines_.inner * kLanes;
    float* const flat = flat_.Reserve(run * kLanes);
    const Tile<> tile = {tile_.Reserve(run * kLanes), groups, lines_.length, width, width};
    const auto softmax = [&](const float* x, float* y) HWY_ATTR {
      TransposeWords(x, run, kLanes, run, tile.data, kLanes);
      Compute(tile, width, Want(next, block.first, width));
      TransposeWords(tile.data, kLanes, run, kLanes, y, run);
    };
    if (count == run * kLanes) {
      const float* x = Read(operands_.x, block.first, count, flat);
      return Write(operands_.y, block.first, count, flat, [&](float* y) { softmax(x, y); });
    }
    Decode(operands_.x, {block.first, count}, flat);
    std::fill(flat + count, flat + run * kLanes, 0.0f);
    softmax(flat, flat);
    Encode(flat, {block.first, count}, operands_.y);
  }

  // A row of the tile is as many rows of the slice as fill whole vectors.
  void RunNarrow(Block block, int64_t next) {
    const int64_t slice = lines_.length * lines_.inner;
    const int64_t width = std::lcm(lines_.inner, kLanes);
    const Tile<> whole = {nullptr, 1, DivideUp(slice, width), width, width};
    RunLines(whole, lines_.inner, width, next, [&](int64_t row, int64_t rows) {
      return Runs{block.first + row * width, std::min(rows * width, slice - row * width)};
    });
  }

  void RunColumns(Block block, int64_t next) {
    const int64_t width = RoundUp(block.count, kLanes);
    const int64_t pitch = width | kLanes;  // An odd number of vectors spreads over cache sets.
    const Tile<> whole = {nullptr, 1, lines_.length, pitch, width};
    RunLines(whole, width, lines_.inner, next, [&](int64_t row, int64_t rows) {
      return Runs{block.first + row * lines_.inner, block.count, rows, lines_.inner, pitch};
    });
  }

  // locate(row, rows) says where some rows of `tile` are in the tensors, `tensor_pitch` apart.
  template <typename Locate>
  void RunLines(Tile<> tile, int64_t period, int64_t tensor_pitch, int64_t next,
                const Locate& locate) {
    const int64_t length = tile.length;
    if (length * tile.width <= kLargestTile) {
      tile.data = tile_.Reserve(length * tile.pitch);
      const Runs runs = locate(0, length);
      Fill(tile, runs);
      Compute(tile, period, Want(next, runs.first, tensor_pitch));
      return Encode(tile.data, runs, operands_.y);
    }

    // Reading x three times, a piece at a time, beats a tile that no cache holds.
    const int64_t step = DivideUp(kPiece, tile.width);
    tile.data = tile_.Reserve(step * tile.pitch);
    const auto for_each_piece = [&](const auto& visit) INLINED {
      for (int64_t row = 0; row < length; row += step) {
        tile.length = std::min(step, length - row);
        const Runs runs = locate(row, tile.length);
        Fill(tile, runs);
        visit(runs, runs.first + step * tensor_pitch);
      }
    };
    const int64_t width = tile.width;
    const int64_t room = width + kLanes;  // For what JoinParts spills.
    float* const peaks = totals_.Reserve(4 * room);
    float* const sums = peaks + room;
    float* const lost = sums + room;
    float* const part = lost + room;
    std::fill(peaks, sums, -kInfinity);
    std::fill(sums, part, 0.0f);

    for_each_piece([&](const Runs&, int64_t) INLINED {
      FindPeaks(tile, part);
      for (int64_t i = 0; i < width; i += kLanes)
        Store(Max(Load(peaks + i), Load(part + i)), peaks + i);
    });
    JoinPeaks(peaks, width, period);
    const int64_t first = locate(0, 1).first;
    for_each_piece([&](const Runs&, int64_t following) INLINED {
      TakeTerms(math_, tile, Want(following, first, tensor_pitch), peaks, part);
      for (int64_t i = 0; i < width; i += kLanes) {
        const Tally tally = Math::Accumulate({Load(sums + i), Load(lost + i)}, Load(part + i));
        Store(tally.sum, sums + i);
        Store(tally.lost, lost + i);
      }
    });
    JoinSums(sums, width, period);
    for_each_piece([&](const Runs& runs, int64_t following) INLINED {
      TakeTerms(math_, tile, Want(following, runs.first, tensor_pitch), peaks, part);
      NormalizeTerms<Math>(tile, sums);
      Encode(tile.data, runs, operands_.y);
    });
  }

  // Decodes `runs`, and pads each with -inf to a whole row.
  void Fill(const Tile<>& tile, const Runs& runs) const {
    const int64_t padded = RoundUp(runs.length, tile.width);
    for (int64_t i = runs.length - runs.length % kLanes; i < padded; i += kLanes) {
      for (int64_t run = 0; run < runs.count; ++run)
        Store(-kInfinity, tile.data + run * tile.pitch + i);
    }
    Decode(operands_.x, runs, tile.data);
  }

  // In place. For the shortest lines, loops would cost as much as the arithmetic.
  HWY_INLINE void Compute(const Tile<>& tile, int64_t period, const Wanted& wanted) {
    if (tile.length == 2)
      return ComputeAs(std::integral_constant<int64_t, 2>(), tile, period, wanted);
    if (tile.length == 3)
      return ComputeAs(std::integral_constant<int64_t, 3>(), tile, period, wanted);
    ComputeAs(tile.length, tile, period, wanted);
  }

  template <typename Length>
  HWY_NOINLINE void ComputeAs(Length length, const Tile<>& any, int64_t period,
                              const Wanted& wanted) {
    const Tile<Length> tile = {any.data, any.groups, length, any.pitch, any.width};
    float* const totals = totals_.Reserve(tile.groups * tile.width);
    FindPeaks(tile, totals);
    JoinPeaks(totals, tile.width, period);
    TakeTerms(math_, tile, wanted, totals, totals);
    JoinSums(totals, tile.width, period);
    NormalizeTerms<Math>(tile, totals);
  }

  static HWY_INLINE void JoinPeaks(float* peaks, int64_t width, int64_t period) {
    JoinParts(peaks, width, period, [](Real a, Real b) INLINED { return Max(a, b); });
  }

  static HWY_INLINE void JoinSums(float* sums, int64_t width, int64_t period) {
    JoinParts(sums, width, period, [](Real a, Real b) INLINED { return Math::Add(a, b); });
  }

  HWY_INLINE Wanted Want(int64_t in_x, int64_t in_y, int64_t pitch) const {
    const int64_t x_size = SizeOf(operands_.x.encoding.type);
    const int64_t y_size = SizeOf(operands_.y.encoding.type);
    return {operands_.x.data + in_x * x_size, operands_.y.data + in_y * y_size, x_size, y_size,
            pitch};
  }

  // In floats.
  static constexpr int64_t kLargestTile = 1 << 20;
  static constexpr int64_t kPiece = 4096;

  const Math math_;
  const Lines lines_;
  const Operands& operands_;
  const SoftmaxLayout layout_;
  Scratch<float> flat_;
  Scratch<float> tile_;
  Scratch<float> totals_;
};

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
