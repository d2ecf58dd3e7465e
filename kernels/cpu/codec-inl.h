// A vector of stored elements to floats and back. The results are those of codec.inc, which serves
// the targets that lack the instructions.
#if defined(OPSERVE_KERNELS_CPU_CODEC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_CODEC_INL_H
#undef OPSERVE_KERNELS_CPU_CODEC_INL_H
#else
#define OPSERVE_KERNELS_CPU_CODEC_INL_H
#endif

#include "kernels/cpu/real-inl.h"
#include "kernels/cpu/scalar-inl.h"
#include "kernels/stage.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

template <DataType kType>
using Bits = hwy::UnsignedFromSize<SizeOf(kType)>;

// Leaves the nearest BF16 in the high half of each word, with ties to even. It may spoil a NaN.
HWY_INLINE Words RoundToBfloat(Real real) {
  const auto bits = hn::BitCast(kWords, real.lanes);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  return hn::Add(hn::Add(bits, hn::Set(kWords, 0x7fff)), odd);
}

template <DataType kType>
class Codec {
 public:
  static constexpr hn::Rebind<Bits<kType>, decltype(kFloats)> kCodes{};
  using Codes = hn::Vec<decltype(kCodes)>;

  explicit Codec(const Encoding& encoding)
      : scale_(encoding.scale),
        inverse_scale_(1 / encoding.scale),
        zero_point_(static_cast<float>(encoding.zero_point)) {}

#if HWY_NATIVE_FMA && (HWY_ARCH_X86 || HWY_ARCH_ARM_A64)
  HWY_INLINE Real Decode(Codes codes) const {
    if constexpr (kType == kFp32) {
      return hn::BitCast(kFloats, codes);
    } else if constexpr (kType == kFp16) {
      return hn::PromoteTo(kFloats, hn::BitCast(kHalves, codes));
    } else if constexpr (kType == kBf16) {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, codes)));
    } else {
      const Real q = hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::BitCast(kIntegers, codes)));
      return (q - zero_point_) * scale_;
    }
  }

  HWY_INLINE Codes Encode(Real real) const {
    if constexpr (kType == kFp32) {
      return hn::BitCast(kCodes, real.lanes);
    } else if constexpr (kType == kFp16) {
      return hn::BitCast(kCodes, hn::DemoteTo(kHalves, real.lanes));
    } else if constexpr (kType == kBf16) {
      const auto rounded = RoundToBfloat(Where(IsNan(real), kNan, real));
      return hn::TruncateTo(kCodes, hn::ShiftRight<16>(rounded));
    } else {
      // These many saturate from any zero point. Highway 1.0.3 wraps far larger ones into a byte.
      constexpr float kMostSteps = 1 << 8 * SizeOf(kType);
      const Real size = hn::IfThenZeroElse(IsNan(real), Abs(real).lanes);
      const Real quotient = Min(size * inverse_scale_, kMostSteps);
      Real steps;
      if (exact_inverse_) {
        steps = hn::Floor((quotient + 0.49999997f).lanes);  // A half could round a sum up to 1.
      } else {
        const Real tie = Real(hn::Floor(quotient.lanes)) + 0.5f;
        steps = tie + WithSignOf(0.5f, MulAdd(tie, -scale_, size));
      }
      const auto q = hn::BitCast(kInts, (WithSignOf(steps, real) + (zero_point_ + kRounder)).lanes);
      const auto rounder = hn::BitCast(kInts, Real(kRounder).lanes);
      return hn::BitCast(kCodes, hn::DemoteTo(kIntegers, hn::Sub(q, rounder)));
    }
  }
#else
  HWY_INLINE Real Decode(Codes codes) const {
    Bits<kType> from[kLanes];
    float to[kLanes];
    hn::StoreU(codes, kCodes, from);
    for (int i = 0; i < kLanes; ++i) to[i] = DecodeElement(kType, from[i], scale_, zero_point_);
    return Load(to);
  }

  HWY_INLINE Codes Encode(Real real) const {
    float from[kLanes];
    Bits<kType> to[kLanes];
    Store(real, from);
    for (int i = 0; i < kLanes; ++i) {
      to[i] = EncodeElement(kType, from[i], scale_, inverse_scale_, zero_point_);
    }
    return hn::LoadU(kCodes, to);
  }
#endif

 private:
  using Integer = std::conditional_t<kType == kUint8, uint8_t, hwy::MakeSigned<Bits<kType>>>;
  static constexpr hn::Rebind<Integer, decltype(kFloats)> kIntegers{};
  static constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves{};

  static HWY_INLINE Real WithSignOf(Real size, Real sign) {
    return hn::CopySignToAbs(size.lanes, sign.lanes);
  }

  float scale_;
  float inverse_scale_;
  float zero_point_;
  bool exact_inverse_ = AsUint(scale_) << 9 == 0;  // For a power of two, as default scales are.
};

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
