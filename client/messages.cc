#include "client/messages.h"

#include <fmt/core.h>

#include <bit>
#include <limits>
#include <utility>

#include "client/annotate.h"
#include "proto/admin.pb.h"
#include "proto/inference.pb.h"
#include "proto/wire_codec.h"

namespace opserve::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors travel little-endian");

using inference::InferParameter;
using ParameterMap = google::protobuf::Map<std::string, InferParameter>;

// Protocol Buffers cannot parse a longer message.
constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

struct ParameterWriter {
  void operator()(bool value) const { out.set_bool_param(value); }
  void operator()(int64_t value) const { out.set_int64_param(value); }
  void operator()(double value) const { out.set_double_param(value); }
  void operator()(const std::string& value) const { out.set_string_param(value); }

  InferParameter& out;
};

// One that is missing reads as unset.
const InferParameter& Get(const ParameterMap& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  return found == parameters.end() ? InferParameter::default_instance() : found->second;
}

absl::Status Malformed(std::string_view cause) {
  return absl::InternalError(fmt::format("the server's answer is malformed: {}", cause));
}

absl::Status Parse(absl::StatusOr<grpc::ByteBuffer> reply, google::protobuf::MessageLite& message) {
  if (!reply.ok()) return reply.status();
  if (!reply->Valid() || !wire::Decode(*reply, message)) return Malformed("it cannot be parsed");
  return absl::OkStatus();
}

absl::StatusOr<TensorView> ToTensor(const inference::ModelInferResponse::InferOutputTensor& output,
                                    std::string contents) {
  const std::optional<DataType> type = ParseDataType(output.datatype());
  if (!type) return absl::InternalError(fmt::format("unknown type {}", output.datatype()));

  auto owner = std::make_shared<std::string>(std::move(contents));
  owner->reserve(sizeof(std::string));  // Only a string on the heap is aligned for every type.
  TensorView tensor = {.type = *type,
                       .shape = {output.shape().begin(), output.shape().end()},
                       .bytes = std::as_bytes(std::span(*owner)),
                       .owner = owner};
  if (absl::Status status = tensor.Check(); !status.ok()) return status;

  if (output.parameters().count("scale") != 0) {
    const InferParameter& scale = Get(output.parameters(), "scale");
    const InferParameter& zero_point = Get(output.parameters(), "zero_point");
    if (!scale.has_double_param() || !zero_point.has_int64_param()) {
      return absl::InternalError("expected a real scale and an integer zero point");
    }
    tensor.quantization = {scale.double_param(), zero_point.int64_param()};
  }
  return tensor;
}

std::vector<AttributeInfo> ToAttributes(
    const google::protobuf::RepeatedPtrField<v1::Attribute>& attributes) {
  std::vector<AttributeInfo> infos;
  for (const v1::Attribute& attribute : attributes) {
    infos.push_back(
        {attribute.name(), attribute.accepts(), attribute.default_value(), attribute.required()});
  }
  return infos;
}

}  // namespace

absl::StatusOr<grpc::ByteBuffer> EncodeRequest(const Request& request) {
  inference::ModelInferRequest message;
  message.set_model_name(request.model);
  ParameterMap& parameters = *message.mutable_parameters();
  for (const auto& [name, value] : request.parameters) {
    std::visit(ParameterWriter{parameters[name]}, value);
  }
  if (!request.backend.empty()) parameters["backend"].set_string_param(request.backend);

  std::vector<wire::Payload> payloads;
  size_t total_bytes = 0;
  for (const auto& [name, tensor] : request.inputs) {
    if (absl::Status status = tensor.Check(); !status.ok()) {
      return Annotate("input " + name, status);
    }
    total_bytes += tensor.bytes.size();
    if (total_bytes > kMaxMessageBytes) {
      return absl::ResourceExhaustedError("the inputs pass the 2 GiB that one request can hold");
    }
    auto& input = *message.add_inputs();
    input.set_name(name);
    input.set_datatype(std::string(NameOf(tensor.type)));
    input.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    if (tensor.quantization) {
      (*input.mutable_parameters())["scale"].set_double_param(tensor.quantization->scale);
      (*input.mutable_parameters())["zero_point"].set_int64_param(tensor.quantization->zero_point);
    }
    payloads.push_back({tensor.bytes, tensor.owner});
  }
  return wire::Encode(message, inference::ModelInferRequest::kRawInputContentsFieldNumber,
                      payloads);
}

grpc::ByteBuffer EmptyRequest() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

absl::StatusOr<Response> DecodeResponse(absl::StatusOr<grpc::ByteBuffer> reply) {
  inference::ModelInferResponse message;
  if (reply.ok()) wire::MakeRoom(*reply, *message.mutable_raw_output_contents());
  if (absl::Status status = Parse(std::move(reply), message); !status.ok()) return status;
  if (message.outputs().empty() || message.outputs_size() != message.raw_output_contents_size()) {
    return Malformed(fmt::format("it has {} outputs and raw contents for {}",
                                 message.outputs_size(), message.raw_output_contents_size()));
  }
  Response response = {.backend = Get(message.parameters(), "backend").string_param(),
                       .batch_size = Get(message.parameters(), "batch_size").int64_param()};
  for (int i = 0; i < message.outputs_size(); ++i) {
    const std::string& name = message.outputs(i).name();
    absl::StatusOr<TensorView> tensor =
        ToTensor(message.outputs(i), std::move(*message.mutable_raw_output_contents(i)));
    if (!tensor.ok()) {
      return Malformed(
          fmt::format("output {}: {}", name, static_cast<std::string>(tensor.status().message())));
    }
    response.outputs.push_back({name, *std::move(tensor)});
  }
  return response;
}

absl::StatusOr<OperatorList> DecodeOperatorList(absl::StatusOr<grpc::ByteBuffer> reply) {
  v1::ListOperatorsResponse message;
  if (absl::Status status = Parse(std::move(reply), message); !status.ok()) return status;
  OperatorList list = {.chain_attributes = ToAttributes(message.chain_attributes())};
  for (const v1::Operator& op : message.operators()) {
    list.operators.push_back({.name = op.name(),
                              .summary = op.summary(),
                              .attributes = ToAttributes(op.attributes()),
                              .inputs = {op.inputs().begin(), op.inputs().end()},
                              .outputs = {op.outputs().begin(), op.outputs().end()},
                              .types = {op.datatypes().begin(), op.datatypes().end()}});
  }
  for (const v1::Pipeline& pipeline : message.pipelines()) {
    list.pipelines.push_back({pipeline.name(), pipeline.chain()});
  }
  return list;
}

absl::StatusOr<ServerStatus> DecodeServerStatus(absl::StatusOr<grpc::ByteBuffer> reply) {
  v1::GetStatusResponse message;
  if (absl::Status status = Parse(std::move(reply), message); !status.ok()) return status;
  ServerStatus server = {.version = message.version(), .ready = message.ready()};
  for (const v1::Device& device : message.devices()) {
    server.devices.push_back({device.backend(), device.name(), device.hardware(), device.up()});
  }
  return server;
}

}  // namespace opserve::internal
