// A softmax in which each lane of a vector has a line of its own, so lanes are never reduced. It
// serves all but long rows. A `Math` gives the arithmetic, in float or in fixed point:
//
//   TermOf(x, peak)          a Term; that of -inf has no mass
//   Add(a, b), Sum(n, mass)  of masses
//   NormalizerOf(sum), Normalize(kept, normalizer)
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
#include "kernels/cpu/real-inl.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/softmax_layout.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

// What an element leaves for the last pass, and what it adds to its line's sum.
struct Term {
  Real kept;
  Real mass;
};

// The greatest of `peak` and of value(i) for each i below `count`.
template <typename Value>
HWY_INLINE Real PeakOf(Real peak, int64_t count, const Value& value) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    peak = Max(peak, Max(Max(value(i), value(i + 1)), Max(value(i + 2), value(i + 3))));
  }
  for (; i < count; ++i) peak = Max(peak, value(i));
  return peak;
}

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
      wanted_x_ = operands_.x.data + next.first * x_size_;
      wanted_y_ = operands_.y.data + block.first * y_size_;
      if (layout_.kind() == SoftmaxLayout::kSlices) RunSlices(block);
      if (layout_.kind() == SoftmaxLayout::kNarrow) RunNarrow(block);
      if (layout_.kind() == SoftmaxLayout::kColumns) RunColumns(block);
    }
  }

 private:
  using Block = SoftmaxLayout::Block;

  // [groups][length][pitch] floats, of which the first `width` in each row count.
  struct Shape {
    int64_t groups;
    int64_t length;
    int64_t pitch;
    int64_t width;
    int64_t period;      // Columns this far apart are parts of one line. Only with one group.
    int64_t tensor_row;  // Elements of the tensor between the rows, to prefetch by.
  };

  // Each lane takes an equal run of small slices.
  void RunSlices(Block block) {
    const int64_t slice = lines_.length * lines_.inner;
    const int64_t count = block.count * slice;
    const int64_t groups = DivideUp(block.count, kLanes);
    const int64_t run = groups * slice;
    const int64_t width = lines_.inner * kLanes;
    float* const flat = flat_.Reserve(run * kLanes);
    float* const tile = tile_.Reserve(run * kLanes);
    const auto softmax = [&](const float* x, float* y) HWY_ATTR {
      TransposeWords(x, run, kLanes, run, tile, kLanes);
      Compute({groups, lines_.length, width, width, width, width});
      TransposeWords(tile, kLanes, run, kLanes, y, run);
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
  void RunNarrow(Block block) {
    const int64_t slice = lines_.length * lines_.inner;
    const int64_t width = std::lcm(lines_.inner, kLanes);
    const int64_t length = DivideUp(slice, width);
    float* const tile = tile_.Reserve(length * width);
    for (int64_t i = slice - slice % kLanes; i < length * width; i += kLanes)
      Store(-kInfinity, tile + i);
    Decode(operands_.x, {block.first, slice}, tile);
    Compute({1, length, width, width, lines_.inner, width});
    Encode(tile, {block.first, slice}, operands_.y);
  }

  void RunColumns(Block block) {
    const int64_t width = RoundUp(block.count, kLanes);
    const int64_t pitch =
        width | kLanes;  // An odd number of vectors spreads over the cache's sets.
    const Runs runs = {block.first, block.count, lines_.length, lines_.inner, pitch};
    float* const tile = tile_.Reserve(lines_.length * pitch);
    if (width > block.count) {
      for (int64_t i = 0; i < lines_.length; ++i) Store(0.0f, tile + i * pitch + width - kLanes);
    }
    Decode(operands_.x, runs, tile);
    Compute({1, lines_.length, pitch, width, width, lines_.inner});
    Encode(tile, runs, operands_.y);
  }

  // In place. For the shortest lines, loops would cost as much as the arithmetic.
  void Compute(const Shape& shape) {
    if (shape.length == 2) return Compute(shape, std::integral_constant<int64_t, 2>());
    if (shape.length == 3) return Compute(shape, std::integral_constant<int64_t, 3>());
    Compute(shape, shape.length);
  }

  // Each pass covers the whole tile, which hides the latency of short lines.
  template <typename Length>
  HWY_NOINLINE void Compute(const Shape shape, const Length length) {
    const Math math = math_;
    const int64_t pitch = shape.pitch;
    float* const tile = tile_.data();
    float* const totals = totals_.Reserve(shape.groups * shape.width);
    const auto for_each_strip = [&](const auto& visit) INLINED {
      float* total = totals;
      for (int64_t start = 0; start < shape.groups * length * pitch; start += length * pitch) {
        for (int64_t at = start; at < start + shape.width; at += kLanes, total += kLanes) {
          visit(tile + at, total);
        }
      }
    };

    for_each_strip([&](const float* x, float* total) INLINED {
      const auto value = [&](int64_t i) INLINED { return Load(x + (i + 1) * pitch); };
      Store(PeakOf(Load(x), length - 1, value), total);
    });
    JoinParts(shape, totals, [](Real a, Real b) INLINED { return Max(a, b); });

    // This pass leaves memory idle, so it has the cache fetch what Encode and Decode will touch
    // next.
    const std::byte* const wanted_x = wanted_x_;
    const std::byte* const wanted_y = wanted_y_;
    const int64_t x_size = x_size_;
    const int64_t y_size = y_size_;
    for_each_strip([&](float* x, float* total) INLINED {
      const Real peak = Load(total);
      const auto mass = [&](int64_t i) INLINED {
        const int64_t element = x - tile + i * shape.tensor_row;
        __builtin_prefetch(wanted_x + element * x_size, 0, 2);
        __builtin_prefetch(wanted_y + element * y_size, 0, 2);
        const Term term = math.TermOf(Load(x + i * pitch), peak);
        Store(term.kept, x + i * pitch);
        return term.mass;
      };
      Store(math.Sum(length, mass), total);
    });
    JoinParts(shape, totals, [](Real a, Real b) INLINED { return Math::Add(a, b); });

    for_each_strip([&](float* x, const float* total) INLINED {
      const auto normalizer = math.NormalizerOf(Load(total));
      for (int64_t i = 0; i < length; ++i, x += pitch)
        Store(math.Normalize(Load(x), normalizer), x);
    });
  }

  // Gives each part of a line the total of all its parts, whose number is a power of two.
  template <typename Join>
  static HWY_INLINE void JoinParts(const Shape& shape, float* totals, const Join& join) {
    int64_t half = shape.width;
    while (half > shape.period) {
      half /= 2;
      for (int64_t i = 0; i < half; i += kLanes) {
        Store(join(Load(totals + i), Load(totals + half + i)), totals + i);
      }
    }
    for (; half < shape.width; half *= 2) {
      for (int64_t i = 0; i < half; i += kLanes) Store(Load(totals + i), totals + half + i);
    }
  }

  const Math math_;
  const Lines lines_;
  const Operands& operands_;
  const SoftmaxLayout layout_;
  const int64_t x_size_ = SizeOf(operands_.x.encoding.type);
  const int64_t y_size_ = SizeOf(operands_.y.encoding.type);
  const std::byte* wanted_x_ = nullptr;  // The next block's.
  const std::byte* wanted_y_ = nullptr;  // This block's.
  Scratch<float> flat_;
  Scratch<float> tile_;
  Scratch<float> totals_;
};

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
