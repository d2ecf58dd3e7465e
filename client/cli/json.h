// Tensors as nested JSON arrays. JSON has no NaN or infinity, so those are the strings "NaN",
// "Infinity" and "-Infinity", in both directions.
#pragma once

#include <absl/status/statusor.h>

#include <ostream>
#include <span>
#include <string_view>

#include "opserve/client.h"

namespace opserve::cli {

// An FP64 tensor that owns its bytes. A lone number has rank 0.
absl::StatusOr<TensorView> ParseJsonTensor(std::string_view text);

// One line, {"y": [...]}, with every element, in digits that read back exactly.
void PrintJson(std::span<const Response::Output> outputs, std::ostream& out);

}  // namespace opserve::cli
