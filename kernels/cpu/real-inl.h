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
#include <iterator>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;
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

// For a lambda that takes or returns vectors.
#define INLINED HWY_ATTR __attribute__((always_inline))

#define FUNCTION HWY_MAYBE_UNUSED static HWY_INLINE

FUNCTION Real operator+(Real a, Real b) { return hn::Add(a.lanes, b.lanes); }
FUNCTION Real operator-(Real a, Real b) { return hn::Sub(a.lanes, b.lanes); }
FUNCTION Real operator*(Real a, Real b) { return hn::Mul(a.lanes, b.lanes); }
FUNCTION Real operator/(Real a, Real b) { return hn::Div(a.lanes, b.lanes); }
FUNCTION Real operator-(Real a) { return a * -1.0f; }  // Compilers fold this into constants.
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
#undef HAS_KEEP_NAN
#if HWY_NATIVE_FMA
#define HAS_FMA
FUNCTION Real MulAdd(Real a, Real b, Real c) { return hn::MulAdd(a.lanes, b.lanes, c.lanes); }
#else
FUNCTION Real Head(Real x) { return hn::And(x.lanes, hn::BitCast(kFloats, hn::Set(kInts, -4096))); }
#endif

inline constexpr float kLog2E = 1.44269504f;

// Adding this rounds a float to a whole number, which is then in the low bits.
inline constexpr float kRounder = 0x1.8p23f;

// The power of two whose exponent field is in the low bits of `rounded`.
FUNCTION Real FromExponentField(Real rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded.lanes)));
}

// Max, except that a NaN in x stays. That is what x86 does with its second operand.
FUNCTION Real AtLeast(Real x, Real low) {
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4 ? Max(low, x) : Where(x < low, low, x);
}

// `held` unless `value` is larger: NaN never wins, and the first of two zeros does.
template <typename V>
FUNCTION V Larger(V value, V held) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(value, held);  // The instruction is defined so.
#else
  return hn::IfThenElse(hn::Gt(value, held), value, held);
#endif
}

// 2^f for f in [0, 1), within 1e-7.
FUNCTION Real Exp2OfFraction(Real f) {
  const Real p = 0.0557999276f + f * (0.00901701022f + f * 0.00186713971f);
  return 1.0f + f * (0.693151295f + f * (0.240164444f + f * p));
}

// 2^t for t <= 128. NaN gives NaN. Subnormal results, which are slow to compute with, become 0.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
FUNCTION Real Exp2(Real t) {
  const Real f = Floats{_mm512_reduce_ps(t.lanes.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  const __mmask16 normal = _mm512_cmp_ps_mask(t.lanes.raw, _mm512_set1_ps(-126), _CMP_NLT_UQ);
  return Floats{_mm512_maskz_scalef_ps(normal, Exp2OfFraction(f).lanes.raw, t.lanes.raw)};
}

// Those instructions take any t.
FUNCTION Real Exp(Real x) { return Exp2(x * kLog2E); }

#define HAS_KEEP_NAN
FUNCTION Real KeepNan(Real x, Real y) {
  constexpr int kTakeEitherNan = 0x11;
  return Floats{
      _mm512_fixupimm_ps(y.lanes.raw, x.lanes.raw, hn::Set(kInts, kTakeEitherNan).raw, 0)};
}
#else
FUNCTION Real Exp2(Real t) {
  const Real bounded = AtLeast(t, -127.0f);
  const Real n = hn::Floor(bounded.lanes);
  return Exp2OfFraction(bounded - n) * FromExponentField(n + (kRounder + 127));
}

FUNCTION Real Exp(Real x) { return Exp2(Min(x * kLog2E, 128.0f)); }
#endif

// e^x = half_power * (2 + excess), for x <= 89. The power is halved so that it cannot overflow.
struct SplitExp {
  Real half_power;
  Real excess;  // To a relative error of 5e-7.
};

FUNCTION SplitExp Split(Real x) {
  const Real bounded = Max(x, -87.5f);
  const Real rounded = bounded * kLog2E + (kRounder + 126);
  const Real n = rounded - (kRounder + 126);
  // Without FMA, ln 2 comes in two parts, of which the first has an exact product with n.
  const Real r =
      HWY_NATIVE_FMA ? bounded - n * 0.693147181f : bounded - n * 0.693359375f + n * 2.12194440e-4f;
  const Real p = 0.333336622f + r * (0.0837454647f + r * 0.0166761614f);
  return {FromExponentField(rounded), r * (2.0f + r * (0.999988019f + r * p))};
}

#define HAS_EXPONENTIALS
FUNCTION Real PreciseExp(Real x) {
  const SplitExp e = Split(Min(x, 89.0f));
  return e.half_power * (2.0f + e.excess);
}

FUNCTION Real Expm1(Real x) {
  const SplitExp e = Split(x);
  const Real base = e.half_power * 2.0f - 1.0f;
  return e.half_power * e.excess + base;
}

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

// The first `count` lanes, fewer than all, of any type. Memory past them is not touched.
template <typename Tag>
FUNCTION hn::Vec<Tag> LoadLanes(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())] = {};
  for (int64_t i = 0; i < std::ssize(lanes) - 1; ++i) lanes[i] = from[i < count ? i : 0];
  return hn::LoadU(tag, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#endif
}

template <typename Tag>
FUNCTION void StoreLanes(hn::Vec<Tag> value, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  hn::TFromD<Tag> lanes[hn::MaxLanes(Tag())];
  hn::StoreU(value, tag, lanes);
  for (int64_t i = 0; i < std::ssize(lanes) - 1; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
#endif
}

// The same for floats, with `fill` in the other lanes.
FUNCTION Real LoadFirst(const float* from, int64_t count, Real fill) {
  return Where(hn::FirstN(kFloats, count), LoadLanes(kFloats, from, count), fill);
}

FUNCTION void StoreFirst(Real value, float* to, int64_t count) {
  StoreLanes(value.lanes, kFloats, to, count);
}

FUNCTION float MaxOfLanes(Real x) { return hn::GetLane(hn::MaxOfLanes(kFloats, x.lanes)); }
FUNCTION float SumOfLanes(Real x) { return hn::GetLane(hn::SumOfLanes(kFloats, x.lanes)); }

// to[i] = function(from[i]). `to` may be `from`.
template <typename Function>
FUNCTION void Map(const float* from, float* to, int64_t count, const Function& function) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    Real values[4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) values[j] = function(Load(from + i + j * kLanes));
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) Store(values[j], to + i + j * kLanes);
  }
  for (; i + kLanes <= count; i += kLanes) Store(function(Load(from + i)), to + i);
  if (i < count) StoreFirst(function(LoadFirst(from + i, count - i, 0.0f)), to + i, count - i);
}

#undef FUNCTION

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
