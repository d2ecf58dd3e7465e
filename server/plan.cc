#include "server/plan.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "engine/status.h"
#include "server/typed_contents.h"

namespace opserve {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using InputTensor = ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, InferParameter>;

// Parameters

// Reserved by the protocol, so never attributes, and with no effect here.
bool IsIgnored(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"sequence_id", "sequence_start", "sequence_end", "headers", "binary_data_output"});
  return absl::c_linear_search(kNames, name) || name.starts_with("triton_");
}

absl::StatusOr<AttributeValue> ValueOf(std::string_view name, const InferParameter& parameter) {
  switch (parameter.parameter_choice_case()) {
    case InferParameter::kBoolParam:
      return AttributeValue(parameter.bool_param());
    case InferParameter::kInt64Param:
      return AttributeValue(parameter.int64_param());
    case InferParameter::kStringParam:
      return AttributeValue(parameter.string_param());
    case InferParameter::kDoubleParam:
      return AttributeValue(parameter.double_param());
    case InferParameter::kUint64Param:
      return std::in_range<int64_t>(parameter.uint64_param())
                 ? AttributeValue(static_cast<int64_t>(parameter.uint64_param()))
                 : AttributeValue(static_cast<double>(parameter.uint64_param()));
    case InferParameter::PARAMETER_CHOICE_NOT_SET:
      break;
  }
  return Invalid("parameter {} has no value", Quote(name));
}

absl::StatusOr<BackendKind> ReadBackend(const AttributeValue& value) {
  if (const auto* name = std::get_if<std::string>(&value)) return ParseBackendKind(*name);
  return Invalid("parameter 'backend' must be a string, such as 'cpu'");
}

// NaN if it is none.
double NumberIn(const AttributeValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  const auto* text = std::get_if<std::string>(&value);
  double number = NAN;
  return text != nullptr && absl::SimpleAtod(*text, &number) ? number : NAN;
}

absl::StatusOr<int> ReadPriority(const AttributeValue& value) {
  const double level = NumberIn(value);
  if (!(level >= 0) || level != std::floor(level)) {
    return Invalid(
        "parameter 'priority' must be a whole number from 1, the most urgent, or 0 for the usual");
  }
  return level == 0 ? Job::kUsualPriority
                    : static_cast<int>(std::min<double>(level, Job::kLeastPriority));
}

absl::StatusOr<std::optional<Clock::duration>> ReadTimeout(const AttributeValue& value) {
  const double microseconds = NumberIn(value);
  if (!(microseconds >= 0)) {
    return Invalid("parameter 'timeout' must be a number of microseconds, or 0 for none");
  }
  const std::chrono::duration<double, std::micro> timeout(microseconds);
  // The clock could not hold much longer ones.
  if (microseconds == 0 || timeout > std::chrono::years(100)) return std::nullopt;
  return std::chrono::ceil<Clock::duration>(timeout);
}

// Tensors

constexpr const char* kRegion = "shared_memory_region";
constexpr const char* kByteSize = "shared_memory_byte_size";
constexpr const char* kOffset = "shared_memory_offset";

bool IsAboutSharedMemory(const std::string& name) {
  return name == kRegion || name == kByteSize || name == kOffset;
}

absl::Status About(std::string_view kind, const std::string& name, const absl::Status& status) {
  return Error(status.code(), "{} {}: {}", kind, Quote(name), std::string(status.message()));
}

absl::StatusOr<uint64_t> ReadByteCount(const Parameters& parameters, const char* name) {
  const InferParameter& parameter = parameters.at(name);
  if (parameter.has_uint64_param()) return parameter.uint64_param();
  if (parameter.has_int64_param() && parameter.int64_param() >= 0) return parameter.int64_param();
  return Invalid("{} must be an integer, and not negative", name);
}

absl::StatusOr<std::optional<SharedRange>> ReadSharedRange(const Parameters& parameters) {
  if (absl::c_none_of(parameters,
                      [](const auto& pair) { return IsAboutSharedMemory(pair.first); })) {
    return std::nullopt;
  }
  if (!parameters.contains(kRegion) || !parameters.at(kRegion).has_string_param() ||
      !parameters.contains(kByteSize)) {
    return Invalid("a tensor in shared memory needs the string {} and the integer {}", kRegion,
                   kByteSize);
  }
  SharedRange range = {parameters.at(kRegion).string_param()};
  ASSIGN_OR_RETURN(range.size, ReadByteCount(parameters, kByteSize));
  if (parameters.contains(kOffset)) {
    ASSIGN_OR_RETURN(range.offset, ReadByteCount(parameters, kOffset));
  }
  return range;
}

absl::Status SetTensorParameter(const std::string& name, const InferParameter& parameter,
                                TensorInfo& info) {
  ASSIGN_OR_RETURN(const AttributeValue value, ValueOf(name, parameter));
  if (name == "scale") {
    ASSIGN_OR_RETURN(info.scale, (AttributeSpec{name, AttributeKind::kPositive}.Check(value)));
  } else if (name == "zero_point") {
    ASSIGN_OR_RETURN(const double zero_point,
                     (AttributeSpec{name, AttributeKind::kInteger}.Check(value)));
    info.zero_point = static_cast<int64_t>(zero_point);
  } else if (!IsAboutSharedMemory(name)) {
    return Invalid("unknown tensor parameter {}; expected scale, zero_point or shared_memory_*",
                   Quote(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorInfo> ReadInfo(const InputTensor& input) {
  const std::optional<DataType> type = ParseDataType(input.datatype());
  if (!type) {
    return Invalid("datatype {} is not a numeric type, such as FP32 or UINT8",
                   Quote(input.datatype()));
  }
  TensorInfo info{input.name(), *type, Shape(input.shape().begin(), input.shape().end())};
  for (const auto& [name, parameter] : input.parameters()) {
    RETURN_IF_ERROR(SetTensorParameter(name, parameter, info));
  }
  return info;
}

// In the request's order.
struct Inputs {
  absl::Status Add(const InputTensor& input, std::span<const size_t> raw_sizes) {
    const auto about = [&](const absl::Status& status) {
      return About("input", input.name(), status);
    };
    const absl::StatusOr<TensorInfo> info = ReadInfo(input);
    if (!info.ok()) return about(info.status());
    const absl::StatusOr<std::optional<SharedRange>> range = ReadSharedRange(input.parameters());
    if (!range.ok()) return about(range.status());
    RETURN_IF_ERROR(info->CheckShape());
    infos.push_back(*info);

    const std::optional<SharedRange>& shared = *range;
    if (!shared && raw_sizes.empty()) {
      absl::StatusOr<Tensor> typed = CopyContents(*info, input.contents());
      if (!typed.ok()) return about(typed.status());
      sources.emplace_back(*std::move(typed));
      return absl::OkStatus();
    }
    if (CountValues(input.contents()) != 0) {
      return about(Invalid("typed contents cannot be mixed with {}",
                           shared ? "shared memory" : "raw_input_contents"));
    }
    const size_t bytes = shared ? shared->size : raw_sizes[raw_entries];
    sources.push_back(shared ? Plan::Source(*shared) : Plan::Source(raw_entries++));
    return info->CheckSize(bytes);
  }

  std::vector<TensorInfo> infos;
  std::vector<Plan::Source> sources;
  size_t raw_entries = 0;
};

absl::StatusOr<Inputs> ReadInputs(const ModelInferRequest& request,
                                  std::span<const size_t> raw_sizes) {
  const int64_t sent = absl::c_count_if(request.inputs(), [](const InputTensor& input) {
    return !input.parameters().contains(kRegion);
  });
  if (!raw_sizes.empty() && std::ssize(raw_sizes) != sent) {
    return Invalid("raw_input_contents has {} entries for {} inputs{}; expected one for each",
                   raw_sizes.size(), sent,
                   sent < request.inputs_size() ? " outside shared memory" : "");
  }
  Inputs inputs;
  for (const InputTensor& input : request.inputs()) RETURN_IF_ERROR(inputs.Add(input, raw_sizes));
  return inputs;
}

absl::StatusOr<std::optional<SharedRange>> ReadOutputRange(const Parameters& parameters,
                                                           size_t least_bytes) {
  for (const auto& [name, parameter] : parameters) {
    if (IsAboutSharedMemory(name)) continue;
    return Invalid("unknown tensor parameter {}; an output takes only shared_memory_*",
                   Quote(name));
  }
  ASSIGN_OR_RETURN(std::optional<SharedRange> range, ReadSharedRange(parameters));
  if (range && range->size < least_bytes) {
    return Invalid("it takes {} bytes, but its {} is {}", least_bytes, kByteSize, range->size);
  }
  return range;
}

absl::StatusOr<std::vector<Plan::Output>> ReadOutputs(const ModelInferRequest& request,
                                                      const Chain& chain) {
  const std::span<const TensorInfo> infos = chain.outputs();
  std::vector<Plan::Output> outputs;
  for (const auto& wanted : request.outputs()) {
    const size_t index = std::ranges::find(infos, wanted.name(), &TensorInfo::name) - infos.begin();
    if (index == infos.size()) {
      std::string names;
      for (const TensorInfo& info : infos) names += (names.empty() ? "" : ", ") + info.name;
      return Invalid("there is no output {}; the model gives {}", Quote(wanted.name()), names);
    }
    if (std::ranges::count(outputs, index, &Plan::Output::index) > 0) {
      return Invalid("output {} is requested more than once", Quote(wanted.name()));
    }
    auto range =
        ReadOutputRange(wanted.parameters(), chain.variable_length() ? 0 : infos[index].bytes());
    if (!range.ok()) return About("output", wanted.name(), range.status());
    outputs.push_back({index, *std::move(range)});
  }
  while (request.outputs().empty() && outputs.size() < infos.size())
    outputs.push_back({outputs.size()});
  return outputs;
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(Model model, const ModelInferRequest& request,
                                std::span<const size_t> raw_sizes) {
  std::optional<BackendKind> backend;
  std::optional<Clock::duration> timeout;
  int priority = Job::kUsualPriority;
  for (const auto& [name, parameter] : request.parameters()) {
    if (IsIgnored(name)) continue;
    ASSIGN_OR_RETURN(AttributeValue value, ValueOf(name, parameter));
    if (name == "backend") {
      ASSIGN_OR_RETURN(backend, ReadBackend(value));
    } else if (name == "priority") {
      ASSIGN_OR_RETURN(priority, ReadPriority(value));
    } else if (name == "timeout") {
      ASSIGN_OR_RETURN(timeout, ReadTimeout(value));
    } else {
      RETURN_IF_ERROR(model.Set({name, std::move(value)}));
    }
  }
  ASSIGN_OR_RETURN(Inputs given, ReadInputs(request, raw_sizes));
  ASSIGN_OR_RETURN(const Chain chain, Chain::Bind(model, given.infos));
  Plan plan = {.chain = chain, .backend = backend, .priority = priority, .timeout = timeout};
  ASSIGN_OR_RETURN(plan.outputs, ReadOutputs(request, chain));
  for (const TensorInfo& input : chain.inputs()) {
    const auto found = std::ranges::find(given.infos, input.name, &TensorInfo::name);
    plan.inputs.push_back(std::move(given.sources[found - given.infos.begin()]));
    plan.uses_shared_memory |= std::holds_alternative<SharedRange>(plan.inputs.back());
  }
  for (const Output& output : plan.outputs) plan.uses_shared_memory |= output.shared.has_value();
  return plan;
}

}  // namespace opserve
