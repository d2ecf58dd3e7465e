// Selection along one line. The line is not sorted: one pass finds a floor that few elements are
// above, and a second collects those.
#if defined(OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#undef OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#else
#define OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/arithmetic.h"
#include "kernels/cpu/leaders-inl.h"
#include "kernels/cpu/ranking-inl.h"
#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// e^(beta * (x - peak)). In a line that holds NaN or +inf, or only -inf, some term is NaN.
HWY_INLINE Real SoftmaxTerm(Real x, Real peak, Real beta) {
  return Exp2(SoftmaxExponent(x, peak, beta * kLog2E));
}

// What a selection reports for x, given the sum of its line's terms.
HWY_INLINE Real SoftmaxValue(const Selection& op, Real x, Real peak, Real sum) {
  if (op.values == Selection::Values::kSoftmax) return SoftmaxTerm(x, peak, op.beta) / sum;
  return SoftmaxExponent(x, peak, op.beta) - KeepNan(sum, Log(sum));
}

HWY_INLINE bool NeedsSums(const Selection& op) {
  return op.values == Selection::Values::kSoftmax || op.values == Selection::Values::kLogSoftmax;
}

class LineSelector {
 public:
  explicit LineSelector(const Selection& op)
      : op_(op),
        length_(op.lines.length),
        groups_(RoundUp(2 * op.k, kLanes)),
        capacity_(std::min(length_, 2 * groups_)),
        sign_(op.largest ? 0.0f : -0.0f),
        ranking_(capacity_) {}

  // Writes k values and positions. Every pointer needs kSlack elements after its data.
  void Select(const float* x, float* values, int32_t* positions) {
    const int64_t k = op_.k;
    if (k == 1 && op_.largest) {
      *positions = Argmax(x);
      *values = x[*positions];
    } else {
      ranking_.Sort(length_ >= 2 * groups_ ? Collect(x, Floor(x)) : CollectAll(x), 0, k);
      const int32_t* const chosen = ranking_.positions();
      for (int64_t i = 0; i < k; ++i) values[i] = x[positions[i] = chosen[i]];
    }
    if (!NeedsSums(op_)) return;

    const float peak = op_.largest ? values[0] : x[Argmax(x)];
    const float sum = SumOfTerms(x, peak);
    for (int64_t i = 0; i < k; i += kLanes) {
      Store(SoftmaxValue(op_, Load(values + i), peak, sum), values + i);
    }
  }

 private:
  static constexpr int64_t kWord = 64;
  static constexpr int64_t kUnroll = 4;
  static constexpr int64_t kStep = kUnroll * kLanes;

  // With -inf past the end of the line.
  HWY_INLINE Real LoadPadded(const float* x, int64_t start) const {
    return Where(hn::FirstN(kFloats, std::clamp<int64_t>(length_ - start, 0, kLanes)),
                 Load(x + start), -kInfinity);
  }

  int32_t Argmax(const float* x) const {
    Entry best[kUnroll];  // Their positions are those of whole steps.
    for (Entry& entry : best) entry = EntryAt(-kInfinity, 0);
    Condition numbers = hn::FirstN(kFloats, kLanes);
    const auto step = [&](int64_t start, const auto& load) HWY_ATTR {
      for (int64_t v = 0; v < kUnroll; ++v) {
        const Entry next = EntryAt(load(start + v * kLanes), start);
        numbers = hn::And(numbers, hn::Eq(next.value, next.value));
        best[v].YieldToNumber(next);
      }
    };
    int64_t start = 0;
    for (; start + kStep <= length_; start += kStep) {
      step(start, [&](int64_t i) HWY_ATTR { return Load(x + i); });
    }
    if (start < length_) step(start, [&](int64_t i) HWY_ATTR { return LoadPadded(x, i); });
    if (!hn::AllTrue(kFloats, numbers)) {
      for (start = 0;; start += kLanes) {
        const intptr_t lane = hn::FindFirstTrue(kFloats, IsNan(Load(x + start)));
        if (lane >= 0) return static_cast<int32_t>(start + lane);
      }
    }

    Floats peak = best[0].value;
    for (const Entry& entry : best) peak = hn::Max(peak, entry.value);
    peak = hn::MaxOfLanes(kFloats, peak);
    Ints first = hn::Set(kInts, hwy::LimitsMax<int32_t>());
    for (int64_t v = 0; v < kUnroll; ++v) {
      const Ints position = hn::Add(best[v].position, hn::Iota(kInts, v * kLanes));
      first = hn::IfThenElse(hn::RebindMask(kInts, hn::Eq(best[v].value, peak)),
                             hn::Min(first, position), first);
    }
    return hn::GetLane(hn::MinOfLanes(kInts, first));
  }

  // Floors are for these values, which are larger the better they are.
  static HWY_INLINE Real Oriented(const float* x, Real sign) {
    return hn::Xor(Load(x).lanes, sign.lanes);
  }

  // A value that k elements are above, or NaN: the one just under the k-th best of the peaks of
  // interleaved groups. With twice k groups, few of the k best share one.
  float Floor(const float* x) {
    constexpr int64_t kDepth = 8;
    const int64_t groups = groups_;
    const int64_t whole = length_ / groups * groups;
    const Real sign = sign_;
    float* const peaks = peaks_.Reserve(groups);
    for (int64_t start = 0; start < whole; start += kDepth * groups) {
      const int64_t end = std::min(whole, start + kDepth * groups);
      for (int64_t group = 0; group < groups; group += kLanes) {
        Floats peak = hn::Set(kFloats, -kInfinity);
        const auto raise = [&](int64_t i)
                               HWY_ATTR { peak = Larger(Oriented(x + i, sign).lanes, peak); };
        if (end - start == kDepth * groups) {
          for (int64_t i = 0; i < kDepth; ++i) raise(start + group + i * groups);
        } else {
          for (int64_t i = start + group; i < end; i += groups) raise(i);
        }
        Store(start == 0 ? peak : Larger(peak, Load(peaks + group).lanes), peaks + group);
      }
    }
    Rank(peaks, groups, 0);
    return RealOfSelectionRank(ranking_.KthBest(groups, op_.k) - 1);
  }

  // Up to a whole number of vectors.
  HWY_INLINE void Rank(const float* HWY_RESTRICT x, int64_t count, int flip) {
    int32_t* HWY_RESTRICT ranks = ranking_.ranks();
    for (int64_t start = 0; start < count; start += kLanes) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < kLanes; ++i) ranks[start + i] = SelectionRank(x[start + i], flip);
    }
  }

  int64_t CollectAll(const float* x) {
    Rank(x, length_, op_.largest ? 0 : -1);
    int32_t* const positions = ranking_.positions();
    for (int64_t i = 0; i < length_; i += kLanes) {
      hn::StoreU(hn::Iota(kInts, i), kInts, positions + i);
    }
    return length_;
  }

  // Puts the elements above the floor, and any NaN, in the ranking. Whenever that fills up, as it
  // does with ties, all but the k best go and the floor rises.
  int64_t Collect(const float* x, float floor) {
    int32_t* const positions = ranking_.positions();
    int32_t* const ranks = ranking_.ranks();
    const int64_t length = length_;
    const int64_t capacity = capacity_;
    const Real sign = sign_;
    int64_t count = 0;
    int64_t ranked = 0;
    for (int64_t start = 0;;) {
      for (; start < length && count <= capacity; start += kWord) {
        uint64_t hits = Above(x + start, sign, floor);
        if (length - start < kWord) hits &= (uint64_t{1} << (length - start)) - 1;
        const auto take_first = [&] {
          positions[count] = static_cast<int32_t>(start + std::countr_zero(hits));
          count += hits != 0 ? 1 : 0;
          hits &= hits - 1;
        };
        do {  // Most words have few hits, so this way the branch is easy to predict.
          take_first();
          take_first();
        } while (hits != 0);
      }
      for (const int flip = op_.largest ? 0 : -1; ranked < count; ++ranked) {
        ranks[ranked] = SelectionRank(x[positions[ranked]], flip);
      }
      if (start >= length) return count;
      ranking_.Sort(count, op_.k - 1, op_.k);
      ranked = count = op_.k;
      floor = op_.largest ? x[positions[count - 1]] : -x[positions[count - 1]];
      if (op_.largest && std::isnan(floor)) return count;
    }
  }

  // A bit for each of the next kWord elements.
  static HWY_INLINE uint64_t Above(const float* x, Real sign, Real floor) {
    uint64_t low = 0;
    for (int64_t i = 0; i < kWord; i += kLanes) {
      uint64_t bits = 0;
      hn::StoreMaskBits(kFloats, Oriented(x + i, sign) <= floor, reinterpret_cast<uint8_t*>(&bits));
      low |= bits << i;
    }
    return ~low;
  }

  float SumOfTerms(const float* x, Real peak) const {
    constexpr int64_t kInFloat = 64 * kLanes;  // A longer float32 sum would drift.
    const Real beta = op_.beta;
    const int64_t whole = (length_ - 1) / kLanes * kLanes;
    Real terms = SoftmaxTerm(LoadPadded(x, whole), peak, beta);
    const auto term = [&](int64_t at) HWY_ATTR { return SoftmaxTerm(Load(x + at), peak, beta); };
    double sum = 0;
    int64_t i = 0;
    do {
      const int64_t end = std::min(whole, i + kInFloat);
      for (; i + kStep <= end; i += kStep) {
        terms =
            terms + ((term(i) + term(i + kLanes)) + (term(i + 2 * kLanes) + term(i + 3 * kLanes)));
      }
      for (; i < end; i += kLanes) terms = terms + term(i);
      sum += SumOfLanes(terms);
      terms = 0.0f;
    } while (i < whole);
    return static_cast<float>(sum);
  }

  const Selection& op_;
  int64_t length_;
  int64_t groups_;
  int64_t capacity_;
  float sign_;
  Ranking ranking_;
  Scratch<float> peaks_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
