// Inputs that hold boxes.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "engine/tensor.h"
#include "kernels/roi_bins.h"
#include "kernels/stage.h"

namespace opserve {

// Checks the type, shape and quantization.
absl::Status CheckBoxes(const TensorInfo& rois);

// Copies the boxes out, and checks each against the map. `rois` has passed CheckBoxes.
absl::StatusOr<std::vector<kernels::Box>> ReadBoxes(const Tensor& rois, const kernels::Pooling& op);

// In the order of the choices of `box_format`.
enum class BoxFormat : uint8_t { kCorners, kCornerAndSize, kCentreAndSize };

// From nms's `boxes`, `scores` and optional `classes`, whose metadata has been checked.
absl::StatusOr<std::vector<kernels::Candidate>> ReadCandidates(std::span<const Tensor> inputs,
                                                               BoxFormat format);

}  // namespace opserve
