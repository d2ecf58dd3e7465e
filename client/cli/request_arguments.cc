#include "client/cli/request_arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <optional>
#include <utility>

#include "client/annotate.h"
#include "client/cli/elements.h"
#include "client/cli/json.h"
#include "client/cli/npz.h"

namespace opserve::cli {
namespace {

absl::Status GivenTwice(std::string_view name) {
  return absl::InvalidArgumentError(fmt::format("{} is given twice", name));
}

bool IsJson(const std::string& source) {
  double number = 0;
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(source);
  return absl::SimpleAtod(source, &number) ||
         ((absl::StartsWith(text, "[") || absl::StartsWith(text, "\"")) &&
          !absl::StrContains(source, ".npy") && !absl::StrContains(source, ".npz"));
}

// JSON and NumPy both default to float64, which stands for the type that the input usually has.
// Boxes in whole pixels are often saved as integers, which `nms` does not take.
DataType DefaultType(std::string_view name, DataType read) {
  if (name == "boxes" && IsInteger(read)) return DataType::kFp32;
  if (read != DataType::kFp64) return read;
  return name == "classes" ? DataType::kInt64 : DataType::kFp32;
}

absl::StatusOr<TensorView> LoadInput(std::string_view name, const std::string& source,
                                     const std::optional<std::string>& type_name) {
  std::optional<DataType> type;
  if (type_name) {
    const absl::StatusOr<DataType> named = ParseTypeName(*type_name);
    if (!named.ok()) return named.status();
    type = *named;
  }
  absl::StatusOr<TensorView> tensor =
      IsJson(source) ? ParseJsonTensor(source) : ReadArrayFile(source, name);
  if (!tensor.ok()) return tensor;
  return Convert(*tensor, type.value_or(DefaultType(name, tensor->type)));
}

}  // namespace

absl::StatusOr<Assignments> SplitAssignments(const std::vector<std::string>& arguments,
                                             std::string_view form) {
  Assignments assignments;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == argument.size()) {
      return absl::InvalidArgumentError(fmt::format("expected {}, not \"{}\"", form, argument));
    }
    const std::string name = argument.substr(0, equals);
    if (!assignments.emplace(name, argument.substr(equals + 1)).second) return GivenTwice(name);
  }
  return assignments;
}

absl::StatusOr<DataType> ParseTypeName(const std::string& name) {
  if (const std::optional<DataType> type = ParseDataType(absl::AsciiStrToUpper(name))) return *type;
  return absl::InvalidArgumentError(fmt::format(
      "the type is \"{}\"; expected one such as FP32, FP16, BF16, UINT8 or INT8", name));
}

absl::StatusOr<Request> MakeRequest(const RequestArguments& arguments) {
  Request request = {
      .model = arguments.model, .backend = arguments.backend, .priority = arguments.priority};
  const absl::StatusOr<Assignments> parameters =
      SplitAssignments(arguments.parameters, "-p NAME=VALUE");
  if (!parameters.ok()) return parameters.status();
  request.parameters.insert(parameters->begin(), parameters->end());

  const absl::StatusOr<Assignments> inputs =
      SplitAssignments(arguments.inputs, "an input such as x=FILE.npy or 'x=[1, 2]'");
  if (!inputs.ok()) return inputs.status();
  for (const auto& [key, source] : *inputs) {
    const size_t colon = key.find(':');
    const std::string name = key.substr(0, colon);
    absl::StatusOr<TensorView> tensor =
        LoadInput(name, source,
                  colon == std::string::npos ? std::nullopt : std::optional(key.substr(colon + 1)));
    if (!tensor.ok()) return internal::Annotate("input " + name, tensor.status());
    if (!request.inputs.emplace(name, *std::move(tensor)).second) return GivenTwice(name);
  }
  return request;
}

}  // namespace opserve::cli
