// Activations on plain scalars, with every operation rounded, as any machine can compute them.
#define HWY_COMPILE_ONLY_SCALAR
#include "kernels/cpu/activations-inl.h"

namespace opserve::kernels::cpu {

void RunOnBaseline(const Elementwise& op, const Operands& operands) {
  HWY_STATIC_DISPATCH(RunTiles)(op, operands, {0, CountUnits(op)});
}

}  // namespace opserve::kernels::cpu
