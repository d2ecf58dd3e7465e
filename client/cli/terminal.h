// Text for people to read.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opserve/tensor_view.h"

namespace opserve::cli {

// `text` with an escape for each character that a terminal could act on, or that is not UTF-8.
std::string Escape(std::string_view text);

enum class Align : uint8_t { kLeft, kRight };
using Table = std::vector<std::vector<std::string>>;

// Indented lines with the cells escaped and lined up in columns.
std::string FormatTable(Table table, Align align = Align::kLeft);

// "FP32 [2, 3]", with the scale and zero point if there are any.
std::string Describe(const TensorView& tensor);

// The elements, with their indices; of a large tensor, the first and last rows and columns.
std::string FormatTensor(const TensorView& tensor);

// Ends a program's output and gives its exit code. An error, which may be that standard output
// could not be written, goes to standard error.
int Finish(std::string_view program, absl::Status status);

}  // namespace opserve::cli
