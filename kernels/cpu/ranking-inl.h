// Sorts positions by their ranks (kernels/math/ranks.inc), best first.
#if defined(OPSERVE_KERNELS_CPU_RANKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_RANKING_INL_H
#undef OPSERVE_KERNELS_CPU_RANKING_INL_H
#else
#define OPSERVE_KERNELS_CPU_RANKING_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "kernels/arithmetic.h"
#include "kernels/cpu/packer-inl.h"
#include "kernels/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// A quicksort whose partitions are compressions. They keep the order of equal ranks, so ties need
// no key, and it leaves alone the parts that nobody asks for.
class Ranking {
 public:
  explicit Ranking(int64_t capacity)
      : pitch_(RoundUp(capacity + kSlack + kLanes, kLanes)), memory_(4 * pitch_) {}

  // Each has room for the capacity, and kSlack more.
  int32_t* ranks() const { return memory_.data(); }
  int32_t* positions() const { return memory_.data() + pitch_; }

  // Of the first `count`, puts in place those that belong in [from, to), with the better ones
  // before them.
  void Sort(int64_t count, int64_t from, int64_t to) {
    from_ = from;
    to_ = to;
    Sort({0, count, std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max(),
          2 * static_cast<int>(std::bit_width(static_cast<uint64_t>(count)))});
  }

 private:
  static constexpr int64_t kFew = 4 * kLanes;

  struct Part {
    int64_t begin;
    int64_t end;
    int32_t lowest;  // Bounds on its ranks.
    int32_t highest;
    int patience;  // When it runs out, pivots halve the bounds, which can happen only 32 times.
  };

  void Sort(Part part) {
    while (part.begin < to_ && part.end > from_ && part.lowest < part.highest) {
      const int64_t count = part.end - part.begin;
      if (count <= kLanes) return SortFew<1>(part.begin, count);
      if (count <= 2 * kLanes) return SortFew<2>(part.begin, count);
      if (count <= 3 * kLanes) return SortFew<3>(part.begin, count);
      if (count <= kFew) return SortFew<4>(part.begin, count);

      const int32_t pivot = std::min(Pivot(part), part.highest - 1);
      const int64_t middle = Partition(part.begin, part.end, pivot);
      Sort({part.begin, middle, pivot + 1, part.highest, --part.patience});
      part.begin = middle;
      part.highest = pivot;
    }
  }

  HWY_INLINE int32_t Pivot(const Part& part) const {
    if (part.patience <= 0) return static_cast<int32_t>((int64_t{part.lowest} + part.highest) >> 1);
    const auto median = [](int32_t a, int32_t b, int32_t c) {
      return std::max(std::min(a, b), std::min(std::max(a, b), c));
    };
    const int64_t step = (part.end - part.begin) / 9;
    const auto of_three = [&](int64_t first) {
      const int32_t* at = ranks() + part.begin + first * step;
      return median(at[0], at[step], at[2 * step]);
    };
    return median(of_three(0), of_three(3), of_three(6));
  }

  // Moves the ranks above the pivot to the front, and returns where they end.
  HWY_INLINE int64_t Partition(int64_t begin, int64_t end, int32_t pivot) {
    const int64_t pitch = pitch_;
    int32_t* const last = ranks() + end;
    int32_t* const spare = ranks() + 2 * pitch;
    int32_t* above = ranks() + begin;
    int32_t* rest = spare;
    const Pairs beyond = Pairs::Load(last, pitch);
    const auto split = [&](const int32_t* at, auto present) HWY_ATTR {
      const Pairs pairs = Pairs::Load(at, pitch);
      const auto higher = hn::Gt(pairs.rank, hn::Set(kInts, pivot));
      above += pairs.StoreWhere(hn::And(higher, present), above, pitch);
      rest += pairs.StoreWhere(hn::AndNot(higher, present), rest, pitch);
    };
    const int32_t* at = above;
    for (; at + kLanes < last; at += kLanes) split(at, hn::FirstN(kInts, kLanes));
    split(at, hn::FirstN(kInts, last - at));

    for (int64_t i = 0; i < rest - spare; i += kLanes) {
      Pairs::Load(spare + i, pitch).Store(above + i, pitch);
    }
    beyond.Store(last, pitch);
    return above - ranks();
  }

  static HWY_INLINE Ints CountIfAbove(int32_t rank, Ints bar, Ints count) {
    return hn::Sub(count, hn::VecFromMask(kInts, hn::Gt(hn::Set(kInts, rank), bar)));
  }

  // An element's place is the number of better ones, and of equal ones before it.
  template <int kVectors>
  HWY_INLINE void SortFew(int64_t begin, int64_t count) {
    const int64_t pitch = pitch_;
    int32_t* const to = ranks() + begin;
    HWY_ALIGN int32_t copy[2 * kFew];
    HWY_ALIGN int32_t places[kFew];
    Ints own[kVectors];
    Ints better[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const Pairs pairs = Pairs::Load(to + v * kLanes, pitch);
      pairs.Store(copy + v * kLanes, kFew);
      own[v] = pairs.rank;
      better[v] = hn::Zero(kInts);
    }
    static constexpr auto kLater = [] {  // From [kFew - i], -1 for the elements after the i-th.
      std::array<int32_t, 2 * kFew> steps = {};
      std::fill(steps.begin() + kFew + 1, steps.end(), -1);
      return steps;
    }();
    for (int64_t i = 0; i < count; ++i) {
      for (int v = 0; v < kVectors; ++v) {
        const Ints bar = hn::Add(own[v], hn::LoadU(kInts, &kLater[kFew - i + v * kLanes]));
        better[v] = CountIfAbove(to[i], bar, better[v]);
      }
    }
    for (int v = 0; v < kVectors; ++v) hn::Store(better[v], kInts, places + v * kLanes);
    for (int64_t i = 0; i < count; ++i) {
      to[places[i]] = copy[i];
      to[places[i] + pitch] = copy[i + kFew];
    }
  }

  // Ranks, with their positions `pitch` further on in memory.
  struct Pairs {
    static HWY_INLINE Pairs Load(const int32_t* from, int64_t pitch) {
      return {hn::LoadU(kInts, from), hn::LoadU(kInts, from + pitch)};
    }

    HWY_INLINE void Store(int32_t* to, int64_t pitch) const {
      hn::StoreU(rank, kInts, to);
      hn::StoreU(position, kInts, to + pitch);
    }

    // It stores whole vectors, and returns how many of their lanes count.
    template <typename Mask>
    HWY_INLINE int64_t StoreWhere(Mask wanted, int32_t* to, int64_t pitch) const {
      const Packer pack(wanted);
      Pairs{pack(rank), pack(position)}.Store(to, pitch);
      return pack.count();
    }

    Ints rank;
    Ints position;
  };

  int64_t pitch_;
  Scratch<int32_t> memory_;  // Ranks, positions, and a spare for each.
  int64_t from_ = 0;
  int64_t to_ = 0;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
