// The shared dialect on plain scalars. What is written in it has no branches, so the compiler
// vectorizes its loops for each SIMD target; hence Highway's toggling include guard.
#if defined(OPSERVE_KERNELS_CPU_SCALAR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_SCALAR_INL_H
#undef OPSERVE_KERNELS_CPU_SCALAR_INL_H
#else
#define OPSERVE_KERNELS_CPU_SCALAR_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <cstdint>

#include "opserve/data_type.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

using enum DataType;
using uint = uint32_t;

#define FUNCTION HWY_MAYBE_UNUSED HWY_INLINE
FUNCTION int ToInt(uint bits) { return static_cast<int>(bits); }
FUNCTION uint ToUint(int bits) { return static_cast<uint>(bits); }
FUNCTION float AsFloat(uint bits) { return std::bit_cast<float>(bits); }
FUNCTION uint AsUint(float real) { return std::bit_cast<uint>(real); }
FUNCTION bool IsNan(float real) { return std::isnan(real); }
FUNCTION float Abs(float real) { return std::fabs(real); }
FUNCTION float Floor(float real) { return std::floor(real); }
FUNCTION float Min(float a, float b) { return a < b ? a : b; }
FUNCTION float Max(float a, float b) { return a > b ? a : b; }
FUNCTION float HalfStep(double tie, double scale, double size) {
  return tie * scale > size ? -0.5f : 0.5f;
}

#include "kernels/math/codec.inc"
#include "kernels/math/ranks.inc"
#undef FUNCTION

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
