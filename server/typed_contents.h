// Tensors that a request spells out as numbers.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>

#include "engine/tensor.h"
#include "proto/inference.pb.h"

namespace opserve {

int64_t CountValues(const inference::InferTensorContents& contents);

// `info` must have passed CheckShape.
absl::StatusOr<Tensor> CopyContents(const TensorInfo& info,
                                    const inference::InferTensorContents& from);

}  // namespace opserve
