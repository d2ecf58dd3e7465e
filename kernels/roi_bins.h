// Turns boxes into cell ranges and taps. This runs on the host for every back end, because a bin's
// edges hang on correctly rounded division, which shaders do not have.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/stage.h"

namespace opserve::kernels {

struct Box {
  int32_t image = 0;
  std::array<float, 4> coordinates{};  // x1, y1, x2, y2; for kArm x, y, width, height.
};

// The largest magnitude of a coordinate, once scaled.
inline constexpr float kMaxCoordinate = 0x1p30f;

// How many sample positions ComputeBins would visit, along both axes of all boxes.
double CountSamples(const Pooling& op, std::span<const Box> boxes);

// kResize ignores the boxes' coordinates.
RoiBins ComputeBins(const Pooling& op, std::span<const Box> boxes);

}  // namespace opserve::kernels
