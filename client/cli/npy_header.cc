#include "client/cli/npy_header.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace opserve::cli {
namespace {

using TypeCode = std::pair<std::string_view, DataType>;
constexpr std::array<TypeCode, 12> kTypeCodes = {{
    {"b1", DataType::kBool},
    {"u1", DataType::kUint8},
    {"u2", DataType::kUint16},
    {"u4", DataType::kUint32},
    {"u8", DataType::kUint64},
    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},
    {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},
    {"f2", DataType::kFp16},
    {"f4", DataType::kFp32},
    {"f8", DataType::kFp64},
}};

// Reads the few Python literals that a header holds. Each method gives nothing for other text.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    SkipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> Tuple() {
    if (!Take("(")) return std::nullopt;
    std::vector<int64_t> numbers;
    for (bool more = true; !Take(")"); more = Take(",")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), numbers.emplace_back());
      if (!more || error != std::errc()) return std::nullopt;
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      Take("L");  // Python 2 wrote 3L.
    }
    return numbers;
  }

 private:
  void SkipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

absl::StatusOr<DataType> ParseType(std::string_view descr) {
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::first);
  if (found != kTypeCodes.end()) return found->second;
  if (code.starts_with('O')) {
    return absl::InvalidArgumentError("it is an object array; save an array of numbers");
  }
  return absl::InvalidArgumentError(
      fmt::format("its dtype is {}; expected integers, float16, float32 or float64",
                  absl::CHexEscape(std::string(descr.substr(0, 32)))));
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text) {
  const absl::Status damaged = absl::InvalidArgumentError("its .npy header is damaged");
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;

  Scanner scanner(text);
  if (!scanner.Take("{")) return damaged;
  for (bool more = true; !scanner.Take("}"); more = scanner.Take(",")) {
    const std::optional<std::string_view> key = scanner.String();
    if (!more || !key || !scanner.Take(":")) return damaged;
    if (key == "descr" && scanner.Take("[")) {
      return absl::InvalidArgumentError("it is a structured array; save one of its fields");
    }
    if (key == "descr") {
      descr = scanner.String();
    } else if (key == "fortran_order") {
      fortran_order = scanner.Bool();
    } else if (key == "shape") {
      shape = scanner.Tuple();
    } else {
      return damaged;
    }
  }
  if (!descr || !fortran_order || !shape) return damaged;

  const absl::StatusOr<DataType> type = ParseType(*descr);
  if (!type.ok()) return type.status();
  return NpyHeader{*type, *std::move(shape), descr->starts_with('>'), *fortran_order};
}

std::string FormatNpyHeader(DataType type, const std::vector<int64_t>& shape) {
  return fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                     SizeOf(type) == 1 ? '|' : '<',
                     std::ranges::find(kTypeCodes, type, &TypeCode::second)->first,
                     fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace opserve::cli
