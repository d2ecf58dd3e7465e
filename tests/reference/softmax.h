// softmax and log_softmax in float64, and the 8-bit softmax on gemmlowp.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tests/reference/encoding.h"
#include "tests/reference/expected.h"

namespace opserve::reference {

// The relative part of the error bound.
inline constexpr double kSoftmaxError = 2e-5;

// `x` is row-major, of `shape`. A negative `axis` counts from the end.
std::vector<Expected> Softmax(std::span<const float> x, std::span<const int64_t> shape,
                              int axis = -1, float beta = 1);
std::vector<Expected> LogSoftmax(std::span<const float> x, std::span<const int64_t> shape,
                                 int axis = -1, float beta = 1);

// The exact bytes of a softmax from UINT8 or INT8 to the same type, at the default output scale.
// beta * scale must be at least 2^-26.
std::vector<uint8_t> FixedPointSoftmax(std::span<const uint8_t> x, const Encoding& encoding,
                                       std::span<const int64_t> shape, int axis = -1,
                                       float beta = 1);

}  // namespace opserve::reference
