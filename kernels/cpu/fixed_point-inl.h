// The 8-bit softmax's arithmetic, on vectors of words. It gives the bits that gemmlowp's does.
#if defined(OPSERVE_KERNELS_CPU_FIXED_POINT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_FIXED_POINT_INL_H
#undef OPSERVE_KERNELS_CPU_FIXED_POINT_INL_H
#else
#define OPSERVE_KERNELS_CPU_FIXED_POINT_INL_H
#endif

#include <cstdint>

#include "kernels/cpu/tables-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

// From this sum on, in Q12.19, every probability is under half a step.
inline constexpr uint32_t kFullSum = 1 << 28;

HWY_INLINE Words Word(uint32_t value) { return hn::Set(kWords, value); }

// gemmlowp's SaturatingRoundingDoublingHighMul, of signed words that do not saturate it.
HWY_INLINE Words Product(Words a, Words b) {
#if HWY_TARGET == HWY_SCALAR
  return Word((int64_t{static_cast<int32_t>(a.raw)} * static_cast<int32_t>(b.raw) + (1 << 30)) >>
              31);
#else
  constexpr hn::ScalableTag<uint64_t> kPairs;
  const auto of_evens = [&](auto c, auto d) INLINED {
    const auto wide = hn::MulEven(hn::BitCast(kInts, c), hn::BitCast(kInts, d));
    return hn::Add(hn::BitCast(kPairs, wide), hn::Set(kPairs, 1 << 30));
  };
  const auto evens = of_evens(a, b);
  const auto odds = of_evens(hn::DupOdd(a), hn::DupOdd(b));
  return hn::OddEven(hn::BitCast(kWords, hn::Add(odds, odds)),
                     hn::BitCast(kWords, hn::ShiftRight<31>(evens)));
#endif
}

// What an exponential adds to the sum.
HWY_INLINE Words MassOf(Words exp) { return hn::ShiftRight<12>(hn::Add(exp, Word(2048))); }

HWY_INLINE Words AddMasses(Words a, Words b) { return hn::Min(hn::Add(a, b), Word(kFullSum)); }

// Division by a sum, as a product and a shift.
struct Divisor {
  Words reciprocal;
  Words shift;  // All but the last bit, which rounds.

  // For a sum from 2^19 to kFullSum. The steps are those of one_over_one_plus_x_for_x_in_0_1.
  static HWY_INLINE Divisor Of(Words sum) {
    const auto real = hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::ShiftRight<8>(sum)));
    const Words top_bit = hn::Sub(hn::ShiftRight<23>(hn::BitCast(kWords, real)), Word(127 - 8));
    const Words half_denominator = hn::Shl(sum, hn::Sub(Word(30), top_bit));
    Words x = hn::Add(Word(1515870810), Product(half_denominator, Word(-1010580540)));
    for (int i = 0; i < 3; ++i) {
      const Words error = hn::Sub(Word(1 << 29), Product(half_denominator, x));
      x = hn::Add(x, hn::ShiftLeft<2>(Product(x, error)));
    }
    return {hn::Min(hn::Add(x, x), Word(INT32_MAX)), hn::Add(top_bit, Word(3))};
  }

  // From 0 to 256.
  HWY_INLINE Words Steps(Words exp) const {
    const Words halves = hn::Shr(Product(exp, reciprocal), shift);
    return hn::ShiftRight<1>(hn::Add(halves, Word(1)));
  }
};

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
