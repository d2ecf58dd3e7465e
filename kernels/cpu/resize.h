// The kernel for a Pooling whose rule is kResize.
#pragma once

#include "kernels/cpu/kernels.h"

namespace opserve::kernels::cpu {

int64_t CountResizeUnits(const Pooling& op);
void Resize(const Pooling& op, const Operands& operands, Units units);

}  // namespace opserve::kernels::cpu
