// An 8-bit input has 256 values, so the host computes their results once, for every back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/stage.h"

namespace opserve::kernels {

// The Lookup that equals `op` from 8-bit `x` to `y`. It does not depend on the SIMD target.
Lookup Tabulate(const Elementwise& op, const Encoding& x, const Encoding& y);

// The fixed-point softmax cannot represent a smaller beta * scale.
inline constexpr double kMinFixedPointStep = 0x1p-26;

// For `step` = beta * scale, of at least kMinFixedPointStep.
std::shared_ptr<const ExpTable> MakeExpTable(double step);

}  // namespace opserve::kernels
