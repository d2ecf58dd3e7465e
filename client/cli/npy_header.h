// The text at the start of a .npy file: a Python dictionary that describes the array.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opserve/data_type.h"

namespace opserve::cli {

struct NpyHeader {
  DataType type = DataType::kFp32;
  std::vector<int64_t> shape;
  bool big_endian = false;
  bool fortran_order = false;
};

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text);

// For a little-endian, row-major array. `type` is not BF16, which NumPy lacks.
std::string FormatNpyHeader(DataType type, const std::vector<int64_t>& shape);

}  // namespace opserve::cli
