// NumPy's .npy files.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "opserve/tensor_view.h"

namespace opserve::cli {

// Reads format versions 1 to 3, in either byte order and either axis order, from a file or a pipe.
// The result is little-endian and row-major, keeps the file's type, and owns its bytes.
absl::StatusOr<TensorView> ReadNpy(const std::string& path);

// Writes all or nothing. BF16, which NumPy lacks, is saved as the same values in FP32.
absl::Status WriteNpy(const std::string& path, const TensorView& tensor);

}  // namespace opserve::cli
