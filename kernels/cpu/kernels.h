// The CPU kernels. Each picks the best SIMD target at run time, and starts no threads: an operation
// is a number of independent units, and any thread may run any range of them.
#pragma once

#include <cstdint>

#include "kernels/cpu/convert.h"
#include "kernels/stage.h"

namespace opserve::kernels::cpu {

// Aligned for their elements only. They do not overlap.
struct Operands {
  Source x;
  Target y;
};

struct Units {
  int64_t begin = 0;
  int64_t end = 0;
};

// All of these require that y is not empty.
int64_t CountUnits(const Elementwise& op);
int64_t CountUnits(const Lookup& op);
int64_t CountUnits(const Softmax& op);
int64_t CountUnits(const FixedPointSoftmax& op);
int64_t CountUnits(const RoiPool& op);

void Run(const Elementwise& op, const Operands& operands, Units units);
void Run(const Lookup& op, const Operands& operands, Units units);
void Run(const Softmax& op, const Operands& operands, Units units);
void Run(const FixedPointSoftmax& op, const Operands& operands, Units units);
void Run(const RoiPool& op, const Operands& operands, Units units);

// Runs all units on the build's baseline target, so that the bits do not depend on the machine.
void RunOnBaseline(const Elementwise& op, const Operands& operands);

}  // namespace opserve::kernels::cpu
