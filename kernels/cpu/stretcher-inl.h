// The horizontal half of a bilinear resize.
#if defined(OPSERVE_KERNELS_CPU_STRETCHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_STRETCHER_INL_H
#undef OPSERVE_KERNELS_CPU_STRETCHER_INL_H
#else
#define OPSERVE_KERNELS_CPU_STRETCHER_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/arithmetic.h"
#include "kernels/cpu/real-inl.h"
#include "kernels/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats Blend(Real low, Real low_weight, Real high, Real high_weight) {
  return hn::MulAdd(high.lanes, high_weight.lanes, hn::Mul(low.lanes, low_weight.lanes));
}

// Stretches rows of [cell][depth] to one strip of the result's [pixel][depth].
class Stretcher {
 public:
  Stretcher(const Pooling& op, int64_t first_pixel, int64_t pixels, int64_t depth)
      : taps_(&op.bins->taps[op.Columns(0)[first_pixel].begin]), pixels_(pixels), depth_(depth) {
    for (int64_t i = 0; i < 2 * pixels; ++i) end_cell_ = std::max(end_cell_, taps_[i].cell + 1);
    if (depth < kLanes) PlanLanes();
  }

  // The elements of a row that it reads, and how many it writes.
  int64_t first() const { return taps_[0].cell * depth_; }
  int64_t span() const { return end_cell_ * depth_ - first(); }
  int64_t size() const { return pixels_ * depth_; }

  // `from` is at first(). Both need kSlack.
  void operator()(const float* from, float* to) const {
    if (depth_ >= kLanes) return StretchDeep(from, to);
    switch (pieces_) {
      case 1:
        return Shuffle<1>(from, to);
      case 2:
        return Shuffle<2>(from, to);
      case 3:
      case 4:
        return Shuffle<4>(from, to);
      default:
        return Pick(from, to);
    }
  }

 private:
  // For one vector of the result. Its elements come from `start` plus the offsets.
  struct Recipe {
    int32_t offsets[2][kLanes];
    float weights[2][kLanes];
  };

  void PlanLanes() {
    const int64_t vectors = DivideUp(size(), kLanes);
    recipes_.Reserve(vectors);
    starts_.Reserve(vectors);
    int64_t reach = 0;
    for (int64_t v = 0, pixel = 0, channel = 0; v < vectors; ++v) {
      const int64_t first_cell = taps_[2 * pixel].cell;
      starts_[v] = first_cell * depth_ - first();
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        for (const int side : {0, 1}) {
          const Tap tap = taps_[2 * pixel + side];
          const int64_t offset = (tap.cell - first_cell) * depth_ + channel;
          recipes_[v].offsets[side][lane] = static_cast<int32_t>(offset);
          recipes_[v].weights[side][lane] = tap.weight;
          reach = std::max(reach, offset + 1);
        }
        if (++channel < depth_) continue;
        channel = 0;
        pixel = std::min(pixel + 1, pixels_ - 1);
      }
    }
    pieces_ = DivideUp(reach, kLanes);
  }

  // Each vector's elements lie within `kPieces` vectors of the row.
  template <int kPieces>
  void Shuffle(const float* from, float* HWY_RESTRICT to) const {
    for (int64_t v = 0, end = DivideUp(size(), kLanes); v < end; ++v) {
      const Recipe& recipe = recipes_[v];
      const float* cells = from + starts_[v];
      const auto fetch = [&](const int32_t* at) HWY_ATTR {
        const Ints offsets = hn::Load(kInts, at);
        const auto lanes = hn::IndicesFromVec(
            kFloats, kPieces == 1 ? offsets : hn::And(offsets, hn::Set(kInts, kLanes - 1)));
        Floats values = hn::TableLookupLanes(Load(cells).lanes, lanes);
        for (int piece = 1; piece < kPieces; ++piece) {
          const auto there = hn::Gt(offsets, hn::Set(kInts, piece * kLanes - 1));
          values = hn::IfThenElse(hn::RebindMask(kFloats, there),
                                  hn::TableLookupLanes(Load(cells + piece * kLanes).lanes, lanes),
                                  values);
        }
        return values;
      };
      Store(Blend(fetch(recipe.offsets[0]), Load(recipe.weights[0]), fetch(recipe.offsets[1]),
                  Load(recipe.weights[1])),
            to + v * kLanes);
    }
  }

  void Pick(const float* from, float* HWY_RESTRICT to) const {
    for (int64_t v = 0, end = DivideUp(size(), kLanes); v < end; ++v) {
      const Recipe& recipe = recipes_[v];
      const auto fetch = [&](const int32_t* at) HWY_ATTR {
        return hn::GatherIndex(kFloats, from + starts_[v], hn::Load(kInts, at));
      };
      Store(Blend(fetch(recipe.offsets[0]), Load(recipe.weights[0]), fetch(recipe.offsets[1]),
                  Load(recipe.weights[1])),
            to + v * kLanes);
    }
  }

  void StretchDeep(const float* from, float* HWY_RESTRICT to) const {
    const int64_t depth = depth_;
    for (int64_t pixel = 0; pixel < pixels_; ++pixel, to += depth) {
      const Tap low = taps_[2 * pixel];
      const Tap high = taps_[2 * pixel + 1];
      const float* lows = from + (low.cell - taps_[0].cell) * depth;
      const float* highs = from + (high.cell - taps_[0].cell) * depth;
      for (int64_t i = 0; i < depth; i += kLanes) {
        Store(Blend(Load(lows + i), low.weight, Load(highs + i), high.weight), to + i);
      }
    }
  }

  const Tap* taps_;
  int64_t pixels_;
  int64_t depth_;
  int32_t end_cell_ = 0;
  int64_t pieces_ = 0;
  Scratch<Recipe> recipes_;
  Scratch<int64_t> starts_;
};

// The last even and the last odd stretched row, which serve every row of the result between them.
class RowPair {
 public:
  explicit RowPair(int64_t size) : rows_{Scratch<float>(size), Scratch<float>(size)} {}

  // Calls `fill` with the place for the row, unless it is there.
  template <typename Fill>
  HWY_INLINE const float* Get(int64_t row, const Fill& fill) {
    float* const values = rows_[row & 1].data();
    if (std::exchange(held_[row & 1], row) != row) fill(row, values);
    return values;
  }

 private:
  std::array<Scratch<float>, 2> rows_;
  std::array<int64_t, 2> held_ = {-1, -1};
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
