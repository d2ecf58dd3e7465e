#include "server/response.h"

#include <absl/container/inlined_vector.h>

#include <utility>

#include "engine/status.h"
#include "proto/wire_codec.h"
#include "server/model_names.h"

namespace opserve {
namespace {

using inference::InferParameter;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

// `value` is a serialized InferParameter. A map is a repeated pair of fields 1 and 2.
void AppendParameter(std::string_view name, const std::string& value, std::string& response) {
  std::string entry;
  wire::AppendBytes(1, name, entry);
  wire::AppendBytes(2, value, entry);
  wire::AppendBytes(ModelInferResponse::kParametersFieldNumber, entry, response);
}

}  // namespace

std::string EncodeResponseHead(const std::string& model_name, const Plan& plan,
                               std::span<const TensorInfo> results) {
  ModelInferResponse response;
  response.set_model_name(model_name);
  response.set_model_version(std::string(kModelVersion));
  for (const auto& [index, shared] : plan.outputs) {
    const TensorInfo& info = results[index];
    ModelInferResponse::InferOutputTensor& output = *response.add_outputs();
    output.set_name(info.name);
    output.set_datatype(std::string(NameOf(info.type)));
    output.mutable_shape()->Add(info.shape.begin(), info.shape.end());
    auto& parameters = *output.mutable_parameters();
    if (info.scale) parameters["scale"].set_double_param(*info.scale);
    if (info.zero_point) parameters["zero_point"].set_int64_param(*info.zero_point);
    if (!shared) continue;
    parameters["shared_memory_region"].set_string_param(shared->region);
    parameters["shared_memory_byte_size"].set_int64_param(static_cast<int64_t>(info.bytes()));
    if (shared->offset == 0) continue;
    parameters["shared_memory_offset"].set_int64_param(static_cast<int64_t>(shared->offset));
  }
  return response.SerializeAsString();
}

grpc::ByteBuffer EncodeResponse(const std::string& head, const Plan& plan, const std::string& id,
                                const Answer& answer, bool for_stream) {
  constexpr size_t kRoomForTheRest = 96;
  std::string response;
  response.reserve(head.size() + id.size() + kRoomForTheRest);
  response += head;
  if (!id.empty()) wire::AppendBytes(ModelInferResponse::kIdFieldNumber, id, response);
  std::string value;
  wire::AppendBytes(InferParameter::kStringParamFieldNumber, NameOf(answer.backend), value);
  AppendParameter("backend", value, response);
  value.clear();
  wire::AppendVarint(InferParameter::kInt64ParamFieldNumber, answer.batch_size, value);
  AppendParameter("batch_size", value, response);

  absl::InlinedVector<wire::Payload, 2> payloads;
  for (const auto& [index, shared] : plan.outputs) {
    const Tensor& output = answer.outputs[index];
    payloads.push_back(shared ? wire::Payload{} : wire::Payload{output.bytes(), output.owner()});
  }
  return wire::Encode(std::move(response), ModelInferResponse::kRawOutputContentsFieldNumber,
                      payloads,
                      for_stream ? ModelStreamInferResponse::kInferResponseFieldNumber : 0);
}

// Clients pass on only the text, so it has all that a caller needs.
grpc::ByteBuffer EncodeStreamError(const std::string& model_name, const std::string& id,
                                   const absl::Status& error) {
  std::string text =
      fmt::format("{}: {}", absl::StatusCodeToString(error.code()), std::string(error.message()));
  if (!id.empty()) text += fmt::format(" (id {})", Quote(id));
  ModelStreamInferResponse response;
  response.set_error_message(text);
  response.mutable_infer_response()->set_model_name(model_name);
  response.mutable_infer_response()->set_id(id);
  return wire::Encode(response);
}

}  // namespace opserve
