#include "client/cli/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <array>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/elements.h"

namespace opserve::cli {
namespace {

using Json = nlohmann::json;

struct Special {
  std::string_view formatted;  // By FormatElement.
  std::string_view json;
  double value;
};
constexpr std::array<Special, 3> kSpecials = {{
    {"nan", R"("NaN")", std::numeric_limits<double>::quiet_NaN()},
    {"inf", R"("Infinity")", std::numeric_limits<double>::infinity()},
    {"-inf", R"("-Infinity")", -std::numeric_limits<double>::infinity()},
}};

// The shape that the first element at each depth implies. It stops one past the highest rank.
std::vector<int64_t> LeadingShape(const Json& root) {
  std::vector<int64_t> shape;
  for (const Json* node = &root; node->is_array() && shape.size() <= TensorView::kMaxRank;
       node = &node->front()) {
    shape.push_back(static_cast<int64_t>(node->size()));
    if (node->empty()) break;
  }
  return shape;
}

// Appends the numbers under `node`, which is at the indices `place`.
absl::Status Flatten(const Json& node, std::span<const int64_t> shape, std::vector<size_t>& place,
                     std::vector<double>& values) {
  const auto mismatch = [&](const std::string& expected) {
    const std::string found = node.is_array()    ? fmt::format("an array of {}", node.size())
                              : node.is_object() ? "an object"
                                                 : node.dump();
    const std::string subject =
        place.empty() ? "the value" : fmt::format("[{}]", fmt::join(place, "]["));
    return absl::InvalidArgumentError(fmt::format(
        "{}{} is {}; expected {}", node.is_array() || !shape.empty() ? "the array is ragged: " : "",
        subject, found, expected));
  };
  if (shape.empty()) {
    if (node.is_number()) {
      values.push_back(node.get<double>());
      return absl::OkStatus();
    }
    for (const Special& special : kSpecials) {
      if (node.is_string() && node.dump() == special.json) {
        values.push_back(special.value);
        return absl::OkStatus();
      }
    }
    return mismatch(R"(a number, "NaN", "Infinity" or "-Infinity")");
  }
  if (!node.is_array() || std::ssize(node) != shape[0]) {
    return mismatch(fmt::format("an array of {}", shape[0]));
  }
  for (size_t i = 0; i < node.size(); ++i) {
    place.push_back(i);
    if (absl::Status status = Flatten(node[i], shape.subspan(1), place, values); !status.ok()) {
      return status;
    }
    place.pop_back();
  }
  return absl::OkStatus();
}

// Prints the part of `tensor` that has `shape` and starts at the element `next`, which advances.
void PrintNested(const TensorView& tensor, std::span<const int64_t> shape, size_t& next,
                 std::ostream& out) {
  if (shape.empty()) {
    std::string text = FormatElement(tensor, next++);
    for (const Special& special : kSpecials) {
      if (text == special.formatted) text = special.json;
    }
    out << (text == "-0" ? "-0.0" : text);  // As an integer, it would lose its sign.
    return;
  }
  out << '[';
  for (int64_t i = 0; i < shape[0] && out; ++i) {
    if (i > 0) out << ", ";
    PrintNested(tensor, shape.subspan(1), next, out);
  }
  out << ']';
}

}  // namespace

absl::StatusOr<TensorView> ParseJsonTensor(std::string_view text) {
  Json root;
  try {
    root = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.KIND.NUMBER] cause"
    return absl::InvalidArgumentError(fmt::format("bad JSON: {}", what.substr(what.find(' ') + 1)));
  }
  const std::vector<int64_t> shape = LeadingShape(root);
  if (shape.size() > TensorView::kMaxRank) {
    return absl::InvalidArgumentError(
        fmt::format("the arrays nest deeper than the highest rank, {}", TensorView::kMaxRank));
  }
  const auto values = std::make_shared<std::vector<double>>();
  std::vector<size_t> place;
  if (absl::Status status = Flatten(root, shape, place, *values); !status.ok()) return status;
  TensorView tensor = TensorView::Of(*values, shape);
  tensor.owner = values;
  return tensor;
}

void PrintJson(std::span<const Response::Output> outputs, std::ostream& out) {
  out << '{';
  for (const auto& [name, tensor] : outputs) {
    if (&name != &outputs.front().name) out << ", ";
    out << Json(name).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << ": ";
    size_t next = 0;
    PrintNested(tensor, tensor.shape, next, out);
  }
  out << "}\n";
}

}  // namespace opserve::cli
