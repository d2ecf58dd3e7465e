#include "client/cli/terminal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <span>

#include "client/cli/elements.h"

namespace opserve::cli {
namespace {

constexpr int kDigits = 6;
constexpr size_t kMaxRows = 20;
constexpr size_t kMaxColumns = 8;
constexpr const char* kGap = "...";

// The indices to show: all of them, or both ends with nothing standing for the gap between.
std::vector<std::optional<size_t>> Elide(size_t count, size_t limit) {
  const size_t edge = count > limit ? limit / 2 - 1 : count;
  std::vector<std::optional<size_t>> shown;
  for (size_t i = 0; i < edge; ++i) shown.emplace_back(i);
  if (edge == count) return shown;
  shown.emplace_back();
  for (size_t i = count - edge; i < count; ++i) shown.emplace_back(i);
  return shown;
}

// "[1, 2]" for that position in row-major order.
std::string FormatIndices(size_t position, std::span<const int64_t> shape) {
  std::vector<size_t> indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = position % static_cast<size_t>(shape[axis]);
    position /= static_cast<size_t>(shape[axis]);
  }
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

}  // namespace

std::string Escape(std::string_view text) {
  // fmt also quotes the text and escapes quotes and backslashes, which are harmless.
  const std::string quoted = fmt::format("{:?}", text);
  return absl::StrReplaceAll(quoted.substr(1, quoted.size() - 2),
                             {{R"(\")", R"(")"}, {R"(\\)", R"(\)"}});
}

std::string FormatTable(Table table, Align align) {
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Escape(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += align == Align::kLeft ? fmt::format("  {:<{}}", row[i], widths[i])
                                    : fmt::format("  {:>{}}", row[i], widths[i]);
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + '\n';
  }
  return text;
}

std::string Describe(const TensorView& tensor) {
  std::string text = fmt::format("{} [{}]", NameOf(tensor.type), fmt::join(tensor.shape, ", "));
  if (tensor.quantization) {
    text += fmt::format(", scale {}, zero point {}", tensor.quantization->scale,
                        tensor.quantization->zero_point);
  }
  return text;
}

std::string FormatTensor(const TensorView& tensor) {
  if (tensor.bytes.empty()) return "";
  if (tensor.shape.empty()) return FormatTable({{FormatElement(tensor, 0, kDigits)}});

  // The last axis goes across, unless it is the only one.
  const bool across = tensor.shape.size() > 1;
  const auto row_shape = std::span(tensor.shape).first(tensor.shape.size() - (across ? 1 : 0));
  const size_t width = across ? static_cast<size_t>(tensor.shape.back()) : 1;
  const size_t height = tensor.bytes.size() / SizeOf(tensor.type) / width;
  const std::vector<std::optional<size_t>> columns = Elide(width, kMaxColumns);

  Table table;
  if (across) {
    table.push_back({""});
    for (const std::optional<size_t> column : columns) {
      table.back().push_back(column ? fmt::format("[{}]", *column) : kGap);
    }
  }
  for (const std::optional<size_t> row : Elide(height, kMaxRows)) {
    table.push_back({row ? FormatIndices(*row, row_shape) : kGap});
    if (!row) continue;
    for (const std::optional<size_t> column : columns) {
      table.back().push_back(column ? FormatElement(tensor, *row * width + *column, kDigits)
                                    : kGap);
    }
  }
  return FormatTable(std::move(table), Align::kRight);
}

int Finish(std::string_view program, absl::Status status) {
  if (!std::cout.flush()) {
    status.Update(absl::ErrnoToStatus(errno, "cannot write to standard output"));
  }
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << program << ": " << Escape(status.ToString()) << '\n';
  return EXIT_FAILURE;
}

}  // namespace opserve::cli
