// The three passes of a softmax, over a tile in which each lane has a line of its own. A `Math`
// gives the arithmetic, in float or in fixed point:
//
//   TermOf(x, peak)          a Term; that of -inf has no mass
//   Add(a, b)                of masses
//   Accumulate(tally, mass)  the same, with no drift
//   NormalizerOf(sum), Normalize(kept, normalizer)
#if defined(OPSERVE_KERNELS_CPU_SOFTMAX_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_SOFTMAX_PASSES_INL_H
#undef OPSERVE_KERNELS_CPU_SOFTMAX_PASSES_INL_H
#else
#define OPSERVE_KERNELS_CPU_SOFTMAX_PASSES_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/real-inl.h"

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

// A running sum, and what its rounding has lost.
struct Tally {
  Real sum;
  Real lost;
};

// The sum of mass(i) for each i below `count`.
template <typename Math, typename Mass>
HWY_INLINE Real SumOf(int64_t count, const Mass& mass) {
  Tally tally = {0.0f, 0.0f};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const Real a = mass(i), b = mass(i + 1), c = mass(i + 2), d = mass(i + 3);
    tally = Math::Accumulate(tally, Math::Add(Math::Add(a, b), Math::Add(c, d)));
  }
  for (; i < count; ++i) tally.lost = Math::Add(tally.lost, mass(i));
  return Math::Add(tally.sum, tally.lost);
}

// [groups][length][pitch] floats, of which the first `width` in each row count. A strip is one
// vector of each row of a group. Each pass covers all strips, which hides the latency of short
// lines, and reads or writes one vector of totals for each.
template <typename Length = int64_t>
struct Tile {
  float* data;
  int64_t groups;
  Length length;
  int64_t pitch;
  int64_t width;

  // Calls visit(where the strip starts, where its totals are).
  template <typename Visit>
  HWY_INLINE void ForEachStrip(const Visit& visit) const {
    for (int64_t group = 0, total = 0; group < groups; ++group) {
      for (int64_t column = 0; column < width; column += kLanes, total += kLanes) {
        visit(group * length * pitch + column, total);
      }
    }
  }
};

template <typename Length>
HWY_INLINE void FindPeaks(const Tile<Length> tile, float* peaks) {
  tile.ForEachStrip([&](int64_t start, int64_t total) INLINED {
    const float* const x = tile.data + start;
    const auto value = [&](int64_t i) INLINED { return Load(x + (i + 1) * tile.pitch); };
    Store(PeakOf(Load(x), tile.length - 1, value), peaks + total);
  });
}

// What Decode and Encode will touch next, for the cache to fetch while memory would be idle.
struct Wanted {
  const std::byte* x;
  const std::byte* y;
  int64_t x_size;
  int64_t y_size;
  int64_t pitch;  // Elements of the tensors between the tile's rows.
};

// `sums` may be `peaks`.
template <typename Math, typename Length>
HWY_INLINE void TakeTerms(const Math math, const Tile<Length> tile, const Wanted wanted,
                          const float* peaks, float* sums) {
  tile.ForEachStrip([&](int64_t start, int64_t total) INLINED {
    const Real peak = Load(peaks + total);
    const auto mass = [&](int64_t i) INLINED {
      __builtin_prefetch(wanted.x + (start + i * wanted.pitch) * wanted.x_size, 0, 2);
      __builtin_prefetch(wanted.y + (start + i * wanted.pitch) * wanted.y_size, 0, 2);
      float* const x = tile.data + start + i * tile.pitch;
      const Term term = math.TermOf(Load(x), peak);
      Store(term.kept, x);
      return term.mass;
    };
    Store(SumOf<Math>(tile.length, mass), sums + total);
  });
}

template <typename Math, typename Length>
HWY_INLINE void NormalizeTerms(const Tile<Length> tile, const float* sums) {
  tile.ForEachStrip([&](int64_t start, int64_t total) INLINED {
    const auto normalizer = Math::NormalizerOf(Load(sums + total));
    float* x = tile.data + start;
    for (int64_t i = 0; i < tile.length; ++i, x += tile.pitch) {
      Store(Math::Normalize(Load(x), normalizer), x);
    }
  });
}

// Columns `period` apart are parts of one line, and their number is a power of two. This gives each
// the total of all.
template <typename Join>
HWY_INLINE void JoinParts(float* totals, int64_t width, int64_t period, const Join& join) {
  int64_t half = width;
  while (half > period) {
    half /= 2;
    for (int64_t i = 0; i < half; i += kLanes) {
      Store(join(Load(totals + i), Load(totals + half + i)), totals + i);
    }
  }
  for (; half < width; half *= 2) {
    for (int64_t i = 0; i < half; i += kLanes) Store(Load(totals + i), totals + half + i);
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
