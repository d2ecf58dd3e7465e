// The shared dialect on Highway: Real is a vector of floats with ordinary operators.
// Compiled once for each SIMD target, hence Highway's toggling include guard.
#if defined(OPSERVE_KERNELS_CPU_REAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_REAL_INL_H
#undef OPSERVE_KERNELS_CPU_REAL_INL_H
#else
#define OPSERVE_KERNELS_CPU_REAL_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Condition = hn::Mask<hn::ScalableTag<float>>;

// NOLINTBEGIN(google-explicit-constructor): formulas mix Reals and literals.
struct Real {
  Real() = default;
  HWY_INLINE Real(Floats values) : lanes(values) {}
  HWY_INLINE Real(float value) : lanes(hn::Set(kFloats, value)) {}

  // Shaders would refuse these literals, so the C++ build does too.
  Real(double) = delete;
  Real(int) = delete;

  Floats lanes;
};
// NOLINTEND(google-explicit-constructor)

#define FUNCTION HWY_MAYBE_UNUSED static HWY_INLINE

FUNCTION Real operator-(Real a) { return hn::Neg(a.lanes); }
FUNCTION Real operator+(Real a, Real b) { return hn::Add(a.lanes, b.lanes); }
FUNCTION Real operator-(Real a, Real b) { return hn::Sub(a.lanes, b.lanes); }
FUNCTION Real operator*(Real a, Real b) { return hn::Mul(a.lanes, b.lanes); }
FUNCTION Real operator/(Real a, Real b) { return hn::Div(a.lanes, b.lanes); }
FUNCTION Condition operator<(Real a, Real b) { return hn::Lt(a.lanes, b.lanes); }
FUNCTION Condition operator>(Real a, Real b) { return b < a; }
FUNCTION Condition operator<=(Real a, Real b) { return hn::Le(a.lanes, b.lanes); }
FUNCTION Condition operator>=(Real a, Real b) { return b <= a; }
FUNCTION Condition operator==(Real a, Real b) { return hn::Eq(a.lanes, b.lanes); }

FUNCTION Real Where(Condition condition, Real a, Real b) {
  return hn::IfThenElse(condition, a.lanes, b.lanes);
}
FUNCTION Condition IsNan(Real x) { return hn::IsNaN(x.lanes); }
FUNCTION Real Abs(Real x) { return hn::Abs(x.lanes); }
FUNCTION Real Min(Real a, Real b) { return hn::Min(a.lanes, b.lanes); }
FUNCTION Real Max(Real a, Real b) { return hn::Max(a.lanes, b.lanes); }
FUNCTION Real Sqrt(Real x) { return hn::Sqrt(x.lanes); }
FUNCTION Real Divide(Real a, Real b) { return a / b; }

#undef HAS_FMA
#if HWY_NATIVE_FMA
#define HAS_FMA
FUNCTION Real MulAdd(Real a, Real b, Real c) { return hn::MulAdd(a.lanes, b.lanes, c.lanes); }
#else
FUNCTION Real Head(Real x) { return hn::And(x.lanes, hn::BitCast(kFloats, hn::Set(kInts, -4096))); }
#endif

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;

// e^x for x <= 88.8, as 2^(n-1) * 2e^r with |r| <= ln(2)/2. NaN gives NaN.
FUNCTION Real BoundedExp(Real x) {
  constexpr float kRounder =
      0x1.8p23f + 126;  // Leaves the exponent field of 2^(n-1) at the bottom.
  const Real rounded = x * 1.44269504f + kRounder;
  const Real n = rounded - kRounder;
  const Real r = x - n * kLn2High - n * kLn2Low;
  const Real power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded.lanes)));
  Real p = 0.333352714f + r * (0.0837958604f + r * 0.0165806320f);  // Within 1e-7.
  p = 2.0f + r * (1.99999940f + r * (0.999983012f + r * p));
  return hn::IfThenZeroElse(x < -87.0f, (p * power).lanes);
}

FUNCTION Real Exp(Real x) { return BoundedExp(Min(x, 88.8f)); }

// n ln 2 + ln(1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
FUNCTION Real Log(Real x) {
  const auto bits = hn::BitCast(kInts, x.lanes);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(kInts, 0x3f3504f3)));
  const Real n = hn::ConvertTo(kFloats, exponent);
  const Real f = Real(hn::BitCast(kFloats, hn::Sub(bits, hn::ShiftLeft<23>(exponent)))) - 1.0f;
  Real p = 0.199068829f + f * (-0.172432229f + f * (0.161805019f + f * -0.100823864f));
  p = -0.500003219f + f * (0.333347142f + f * (-0.249712288f + f * p));  // Within 2e-7.
  return n * 0.693147181f + (f + f * f * p);
}

#include "kernels/math/functions.inc"

FUNCTION Real Load(const float* from) { return hn::LoadU(kFloats, from); }
FUNCTION void Store(Real value, float* to) { hn::StoreU(value.lanes, kFloats, to); }

// The first `count` < kLanes lanes, with `fill` in the others. Memory past them is not touched.
FUNCTION Real LoadFirst(const float* from, int64_t count, Real fill) {
  const Condition first = hn::FirstN(kFloats, count);
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes - 1; ++i) lanes[i] = from[i < count ? i : 0];
  return Where(first, Load(lanes), fill);
#else
  return Where(first, hn::MaskedLoad(first, kFloats, from), fill);
#endif
}

FUNCTION void StoreFirst(Real value, float* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  float lanes[kLanes];
  Store(value, lanes);
  for (int64_t i = 0; i < kLanes - 1; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(value.lanes, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

FUNCTION float MaxOfLanes(Real x) { return hn::GetLane(hn::MaxOfLanes(kFloats, x.lanes)); }
FUNCTION float SumOfLanes(Real x) { return hn::GetLane(hn::SumOfLanes(kFloats, x.lanes)); }

// to[i] = function(from[i]). `to` may be `from`.
template <typename Function>
FUNCTION void Map(const float* from, float* to, int64_t count, const Function& function) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(function(Load(from + i)), to + i);
  if (i < count) StoreFirst(function(LoadFirst(from + i, count - i, 0.0f)), to + i, count - i);
}

#undef FUNCTION

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
