// Passes along one line, for selection. Each may read kSlack elements past the line's end.
#if defined(OPSERVE_KERNELS_CPU_LINE_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_LINE_PASSES_INL_H
#undef OPSERVE_KERNELS_CPU_LINE_PASSES_INL_H
#else
#define OPSERVE_KERNELS_CPU_LINE_PASSES_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/leaders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kUnroll = 4;
constexpr int64_t kStep = kUnroll * kLanes;

// As many elements as a mask of 64 bits describes.
constexpr int64_t kWord = 64;

// With -inf past the end of the line.
HWY_INLINE Real LoadPadded(const float* x, int64_t start, int64_t length) {
  return Where(hn::FirstN(kFloats, std::clamp<int64_t>(length - start, 0, kLanes)), Load(x + start),
               -kInfinity);
}

// A `sign` of -0 negates, so that the smallest can be sought as the largest.
HWY_INLINE Real Oriented(const float* x, Real sign) { return hn::Xor(Load(x).lanes, sign.lanes); }

int32_t Argmax(const float* x, int64_t length) {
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
  for (; start + kStep <= length; start += kStep) {
    step(start, [&](int64_t i) HWY_ATTR { return Load(x + i); });
  }
  if (start < length) step(start, [&](int64_t i) HWY_ATTR { return LoadPadded(x, i, length); });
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

// The largest number in each of `groups` interleaved groups, a whole number of vectors. It leaves
// out a last round that is not full.
HWY_INLINE void FindGroupPeaks(const float* x, int64_t length, Real sign, int64_t groups,
                               float* peaks) {
  constexpr int64_t kDepth = 8;
  for (int64_t start = 0; start + groups <= length; start += kDepth * groups) {
    for (int64_t group = 0; group < groups; group += kLanes) {
      Floats peak = hn::Set(kFloats, -kInfinity);
      const auto raise = [&](int64_t round) HWY_ATTR {
        peak = Larger(Oriented(x + round + group, sign).lanes, peak);
      };
      if (start + kDepth * groups <= length) {
        for (int64_t i = 0; i < kDepth; ++i) raise(start + i * groups);
      } else {
        for (int64_t round = start; round + groups <= length; round += groups) raise(round);
      }
      Store(start == 0 ? peak : Larger(peak, Load(peaks + group).lanes), peaks + group);
    }
  }
}

// The largest in each lane of a word, or NaN where there may be one.
HWY_INLINE Real PeaksOfWord(const float* x, Real sign) {
  Real peak = Oriented(x, sign);
  Real sum = peak;
  for (int64_t i = kLanes; i < kWord; i += kLanes) {
    peak = Max(peak, Oriented(x + i, sign));
    sum = sum + Oriented(x + i, sign);
  }
  return KeepNan(sum, peak);
}

// A bit for each element of a word that is above the floor, or is NaN.
HWY_INLINE uint64_t Above(const float* x, Real sign, Real floor) {
  uint64_t low = 0;
  for (int64_t i = 0; i < kWord; i += kLanes) {
    uint64_t bits = 0;
    hn::StoreMaskBits(kFloats, Oriented(x + i, sign) <= floor, reinterpret_cast<uint8_t*>(&bits));
    low |= bits << i;
  }
  return ~low;
}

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

// Memory would be idle, so it also fetches what lies `ahead` of x.
HWY_INLINE float SumOfTerms(const float* x, int64_t length, Real peak, Real beta, int64_t ahead) {
  constexpr int64_t kInFloat = 64 * kLanes;  // A longer float32 sum would drift.
  const auto term = [&](int64_t at) HWY_ATTR {
    __builtin_prefetch(x + at + ahead, 0, 2);
    return SoftmaxTerm(Load(x + at), peak, beta);
  };
  const int64_t whole = (length - 1) / kLanes * kLanes;
  Real terms = SoftmaxTerm(LoadPadded(x, whole, length), peak, beta);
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

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
