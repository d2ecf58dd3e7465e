// NumPy's .npy files.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "client/cli/file.h"
#include "opserve/tensor_view.h"

namespace opserve::cli {

struct ByteSource {
  // Gives the number of bytes read, which falls short of `size` only at the end.
  std::function<absl::StatusOr<size_t>(void* out, size_t size)> read;
  std::optional<size_t> size;  // Of the whole, if it is known.
};

// Reads format versions 1 to 3, in either byte order and either axis order. The result is
// little-endian and row-major, keeps the file's type, and owns its bytes.
absl::StatusOr<TensorView> ReadNpy(ByteSource source);

// The same from a file or a pipe.
absl::StatusOr<TensorView> ReadNpy(const std::string& path);

// Writes all or nothing. BF16, which NumPy lacks, is saved as the same values in FP32.
absl::Status WriteNpy(std::span<const std::pair<Destination, TensorView>> arrays);
absl::Status WriteNpy(const std::string& path, const TensorView& tensor);

}  // namespace opserve::cli
