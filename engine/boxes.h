// The `rois` input of the region operators.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "engine/tensor.h"
#include "kernels/roi_bins.h"
#include "kernels/stage.h"

namespace opserve {

// Checks the type, shape and quantization.
absl::Status CheckBoxes(const TensorInfo& rois);

// Copies the boxes out, and checks each against the map. `rois` has passed CheckBoxes.
absl::StatusOr<std::vector<kernels::Box>> ReadBoxes(const Tensor& rois, const kernels::RoiPool& op);

}  // namespace opserve
