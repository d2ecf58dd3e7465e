// Activations, on the best SIMD target.
#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activations-inl.h"

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(ApplySteps);
HWY_EXPORT(RunTiles);

void Activate(std::span<const ActivationStep> steps, float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ApplySteps)(steps, values, values, count);
}

int64_t CountUnits(const Elementwise& op) { return DivideUp(op.count, HWY_STATIC_DISPATCH(kTile)); }

void Run(const Elementwise& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunTiles)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
