// The rules for a chain's types, scales and zero points.
#pragma once

#include <absl/status/statusor.h>

#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

// From the x_ attributes and the tensor's own parameters.
absl::StatusOr<kernels::Encoding> InputEncoding(const Model& model, const TensorInfo& x);

// From the y_ attributes, else from what is known of the chain's results.
absl::StatusOr<kernels::Encoding> OutputEncoding(const Model& model, const kernels::Encoding& x);

// Refuses x_ and y_ attributes that no input and no further attribute could make valid.
absl::Status CheckEncodingsCanWork(const Model& model);

// The default encoding of results in [0, 1], for an integer type.
kernels::Encoding UnitEncoding(DataType type);

}  // namespace opserve
