// Making tensors, and converting their elements, when the type is known only at run time.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "opserve/tensor_view.h"

namespace opserve::cli {

// A tensor that owns its bytes, and the way to fill them.
struct NewTensor {
  TensorView view;
  std::span<std::byte> bytes;  // Uninitialized.
};
absl::StatusOr<NewTensor> Allocate(DataType type, std::vector<int64_t> shape);

// The same values as `type`. Floats round to nearest even. A value that `type` cannot hold is an
// error: one that would become infinite, or a fraction for an integer type.
absl::StatusOr<TensorView> Convert(const TensorView& tensor, DataType type);

// One element as text. A float gets `digits` significant digits or, for 0, the fewest that read
// back exactly; the others are "nan", "inf" and "-inf".
std::string FormatElement(const TensorView& tensor, size_t index, int digits = 0);

}  // namespace opserve::cli
