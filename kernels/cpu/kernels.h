// The CPU kernels. Each picks the best SIMD target at run time, and starts no threads: an operation
// is a number of independent units, and any thread may run any range of them.
#pragma once

#include <cstdint>

#include "kernels/cpu/convert.h"
#include "kernels/stage.h"

namespace opserve::kernels::cpu {

struct Operands {
  Source x;
  Target y;
  IndexTarget indices;
};

struct Units {
  int64_t begin = 0;
  int64_t end = 0;
};

// About the most that one thread holds while it runs the stage, or 0 if that is under 1 MiB.
size_t ScratchBytes(const Stage& stage);

// For a stage that is not empty.
int64_t CountUnits(const Stage& stage);
void Run(const Stage& stage, const Buffers& buffers, Units units);

// The same, for each operation.
int64_t CountUnits(const Elementwise& op);
int64_t CountUnits(const Lookup& op);
int64_t CountUnits(const Softmax& op);
int64_t CountUnits(const FixedPointSoftmax& op);
int64_t CountUnits(const Selection& op);
int64_t CountUnits(const Pooling& op);
int64_t CountUnits(const ResizeArgmax& op);
int64_t CountUnits(const Suppression& op);

void Run(const Elementwise& op, const Operands& operands, Units units);
void Run(const Lookup& op, const Operands& operands, Units units);
void Run(const Softmax& op, const Operands& operands, Units units);
void Run(const FixedPointSoftmax& op, const Operands& operands, Units units);
void Run(const Selection& op, const Operands& operands, Units units);
void Run(const Pooling& op, const Operands& operands, Units units);
void Run(const ResizeArgmax& op, const Operands& operands, Units units);
void Run(const Suppression& op, const Operands& operands, Units units);

// Runs all units without SIMD or fused operations, so that the bits do not depend on the machine.
void RunOnBaseline(const Elementwise& op, const Operands& operands);

}  // namespace opserve::kernels::cpu
