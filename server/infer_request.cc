#include "server/infer_request.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/status.h"

namespace opserve {
namespace {

using inference::InferParameter;
using inference::InferTensorContents;
using inference::ModelInferRequest;
using InputTensor = ModelInferRequest::InferInputTensor;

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

absl::StatusOr<Clock::time_point> ReadTimeout(const AttributeValue& value,
                                              Clock::time_point received) {
  const double microseconds = NumberIn(value);
  if (!(microseconds >= 0)) {
    return Invalid("parameter 'timeout' must be a number of microseconds, or 0 for none");
  }
  const std::chrono::duration<double, std::micro> timeout(microseconds);
  // The clock could not hold much longer ones.
  if (microseconds == 0 || timeout > std::chrono::years(100)) return Clock::time_point::max();
  return received + std::chrono::ceil<Clock::duration>(timeout);
}

// Tensors

absl::Status AboutInput(const InputTensor& input, const absl::Status& status) {
  return Error(status.code(), "input {}: {}", Quote(input.name()), std::string(status.message()));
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
  } else {
    return Invalid("unknown tensor parameter {}; expected scale or zero_point", Quote(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorInfo> ReadInfo(const InputTensor& input) {
  const std::optional<DataType> type = ParseDataType(input.datatype());
  if (!type) {
    return AboutInput(input, Invalid("datatype {} is not a numeric type, such as FP32 or UINT8",
                                     Quote(input.datatype())));
  }
  TensorInfo info{input.name(), *type, Shape(input.shape().begin(), input.shape().end())};
  for (const auto& [name, parameter] : input.parameters()) {
    const absl::Status status = SetTensorParameter(name, parameter, info);
    if (!status.ok()) return AboutInput(input, status);
  }
  return info;
}

int64_t CountValues(const InferTensorContents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

// A tensor of `Element`s from `values`, the one field of the contents that its type may use.
template <typename Element, typename Value>
absl::StatusOr<Tensor> CopyValues(TensorInfo info, const InferTensorContents& contents,
                                  std::string_view field,
                                  const google::protobuf::RepeatedField<Value>& values) {
  if (CountValues(contents) != values.size()) {
    return Invalid("{} values belong in {}, and in no other field", NameOf(info.type), field);
  }
  if (values.size() != info.elements()) {
    return Invalid("{} has {} values, but shape {} needs {}", field, values.size(),
                   ToString(info.shape), info.elements());
  }
  if constexpr (!std::is_same_v<Element, Value>) {
    const auto outlier = absl::c_find_if_not(values, std::in_range<Element, Value>);
    if (outlier != values.end()) {
      return Invalid("{} at index {} is outside the range of {}", *outlier,
                     outlier - values.begin(), NameOf(info.type));
    }
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(info)));
  absl::c_copy(values, reinterpret_cast<Element*>(tensor.bytes().data()));
  return tensor;
}

absl::StatusOr<Tensor> CopyContents(const TensorInfo& info, const InferTensorContents& from) {
  switch (info.type) {
    case DataType::kBool:
      return CopyValues<bool>(info, from, "bool_contents", from.bool_contents());
    case DataType::kUint8:
      return CopyValues<uint8_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint16:
      return CopyValues<uint16_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint32:
      return CopyValues<uint32_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint64:
      return CopyValues<uint64_t>(info, from, "uint64_contents", from.uint64_contents());
    case DataType::kInt8:
      return CopyValues<int8_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt16:
      return CopyValues<int16_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt32:
      return CopyValues<int32_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt64:
      return CopyValues<int64_t>(info, from, "int64_contents", from.int64_contents());
    case DataType::kFp32:
      return CopyValues<float>(info, from, "fp32_contents", from.fp32_contents());
    case DataType::kFp64:
      return CopyValues<double>(info, from, "fp64_contents", from.fp64_contents());
    case DataType::kFp16:
    case DataType::kBf16:
      break;
  }
  if (info.elements() == 0 && CountValues(from) == 0) return Tensor::Allocate(info);
  return Invalid("{} values can be sent only in raw_input_contents", NameOf(info.type));
}

absl::StatusOr<Tensor> ReadInput(const std::shared_ptr<ModelInferRequest>& request, int index) {
  const InputTensor& input = request->inputs(index);
  ASSIGN_OR_RETURN(TensorInfo info, ReadInfo(input));
  if (request->raw_input_contents().empty()) {
    RETURN_IF_ERROR(info.CheckShape());
    absl::StatusOr<Tensor> tensor = CopyContents(info, input.contents());
    return tensor.ok() ? std::move(tensor) : AboutInput(input, tensor.status());
  }
  if (CountValues(input.contents()) != 0) {
    return AboutInput(input, Invalid("typed contents cannot be mixed with raw_input_contents"));
  }
  std::string& raw = *request->mutable_raw_input_contents(index);
  return Tensor::Borrow(std::move(info), std::as_writable_bytes(std::span(raw)), request);
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(const std::shared_ptr<ModelInferRequest>& request) {
  const int raw_entries = request->raw_input_contents_size();
  if (raw_entries != 0 && raw_entries != request->inputs_size()) {
    return Invalid("raw_input_contents has {} entries for {} inputs; expected one for each",
                   raw_entries, request->inputs_size());
  }
  std::vector<Tensor> inputs;
  for (int i = 0; i < request->inputs_size(); ++i) {
    ASSIGN_OR_RETURN(Tensor input, ReadInput(request, i));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

absl::Status CheckRequestedOutputs(const ModelInferRequest& request,
                                   std::span<const TensorInfo> outputs) {
  for (const auto& wanted : request.outputs()) {
    const auto has_its_name = [&](const auto& other) { return other.name() == wanted.name(); };
    if (std::ranges::find(outputs, wanted.name(), &TensorInfo::name) == outputs.end()) {
      std::string names;
      for (const TensorInfo& output : outputs) names += (names.empty() ? "" : ", ") + output.name;
      return Invalid("there is no output {}; the model gives {}", Quote(wanted.name()), names);
    }
    if (absl::c_count_if(request.outputs(), has_its_name) > 1) {
      return Invalid("output {} is requested more than once", Quote(wanted.name()));
    }
    if (!wanted.parameters().empty()) {
      return Invalid("output {}: unknown tensor parameter {}; a requested output takes none",
                     Quote(wanted.name()), Quote(wanted.parameters().begin()->first));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Job> MakeJob(Model model, const std::shared_ptr<ModelInferRequest>& request,
                            Clock::time_point received) {
  std::optional<BackendKind> backend;
  Clock::time_point deadline = Clock::time_point::max();
  int priority = Job::kUsualPriority;
  for (const auto& [name, parameter] : request->parameters()) {
    if (IsIgnored(name)) continue;
    ASSIGN_OR_RETURN(AttributeValue value, ValueOf(name, parameter));
    if (name == "backend") {
      ASSIGN_OR_RETURN(backend, ReadBackend(value));
    } else if (name == "priority") {
      ASSIGN_OR_RETURN(priority, ReadPriority(value));
    } else if (name == "timeout") {
      ASSIGN_OR_RETURN(deadline, ReadTimeout(value, received));
    } else {
      RETURN_IF_ERROR(model.Set({name, std::move(value)}));
    }
  }
  ASSIGN_OR_RETURN(std::vector<Tensor> inputs, ReadInputs(request));
  ASSIGN_OR_RETURN(Job job, Job::Create(model, std::move(inputs)));
  RETURN_IF_ERROR(CheckRequestedOutputs(*request, job.chain.outputs()));
  job.backend = backend;
  job.deadline = deadline;
  job.priority = priority;
  return job;
}

}  // namespace opserve
