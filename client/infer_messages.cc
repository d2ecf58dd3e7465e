#include "client/infer_messages.h"

#include <absl/time/clock.h>
#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <utility>

#include "client/annotate.h"
#include "client/huge_pages.h"
#include "client/messages.h"
#include "proto/inference.pb.h"
#include "proto/wire_codec.h"
#include "proto/wire_message.h"

namespace opserve::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors travel little-endian");

using inference::InferParameter;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using ParameterMap = google::protobuf::Map<std::string, InferParameter>;

// Protocol Buffers cannot parse a longer message.
constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

constexpr absl::Duration kLongestStatedTimeout = absl::Hours(24 * 365);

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

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

// Tells the server that a tensor is at `bytes`, in `region`.
void Place(const std::shared_ptr<const Region>& region, std::span<const std::byte> bytes,
           ParameterMap& parameters, Errand& errand) {
  parameters["shared_memory_region"].set_string_param(region->name());
  parameters["shared_memory_byte_size"].set_int64_param(std::ssize(bytes));
  if (const ptrdiff_t offset = bytes.data() - region->bytes().data(); offset != 0) {
    parameters["shared_memory_offset"].set_int64_param(offset);
  }
  errand.reach = ReplicaSet::Reach::kLocal;
  if (std::ranges::count(errand.regions, region) == 0) errand.regions.push_back(region);
}

void WriteParameters(const Request& request, ParameterMap& parameters) {
  for (const auto& [name, value] : request.parameters) {
    std::visit(ParameterWriter{parameters[name]}, value);
  }
  if (!request.backend.empty()) parameters["backend"].set_string_param(request.backend);
  if (request.priority != 0) parameters["priority"].set_int64_param(request.priority);
}

// A serialized request with nothing but the `timeout` parameter, to put before the rest. It is
// rounded up by at most a sixteenth, since the server caches a plan for each value that it meets.
std::string_view SerializeTimeout(absl::Duration timeout) {
  if (timeout <= absl::ZeroDuration() || timeout > kLongestStatedTimeout) return {};
  // Kept, because a map's entry costs a twentieth of a small call.
  thread_local absl::Duration last;
  thread_local std::string bytes;
  if (std::exchange(last, timeout) == timeout) return bytes;

  const auto microseconds = static_cast<uint64_t>(absl::ToInt64Microseconds(timeout));
  const uint64_t step = std::max<uint64_t>(std::bit_floor(microseconds) / 16, 1);
  ModelInferRequest message;
  (*message.mutable_parameters())["timeout"].set_int64_param(
      static_cast<int64_t>((microseconds / step + 1) * step));
  bytes = message.SerializeAsString();
  return bytes;
}

void Describe(const TensorView& tensor, ModelInferRequest::InferInputTensor& input) {
  input.set_datatype(std::string(NameOf(tensor.type)));
  input.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (tensor.quantization) {
    (*input.mutable_parameters())["scale"].set_double_param(tensor.quantization->scale);
    (*input.mutable_parameters())["zero_point"].set_int64_param(tensor.quantization->zero_point);
  }
}

// With its parameters in order, since the server finds a request's plan by its bytes.
std::string Serialize(std::string_view prefix, const ModelInferRequest& message) {
  const size_t size = message.ByteSizeLong();
  std::string bytes(prefix.size() + size, '\0');
  std::ranges::copy(prefix, bytes.begin());
  google::protobuf::io::ArrayOutputStream array(&bytes[prefix.size()], static_cast<int>(size));
  {
    google::protobuf::io::CodedOutputStream stream(&array);
    stream.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&stream);
  }
  return bytes;
}

// All but the bytes.
absl::StatusOr<TensorView> ReadDescription(const ModelInferResponse::InferOutputTensor& output) {
  const std::optional<DataType> type = ParseDataType(output.datatype());
  if (!type) return absl::InternalError(fmt::format("unknown type {}", output.datatype()));
  TensorView tensor = {.type = *type, .shape = {output.shape().begin(), output.shape().end()}};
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

// Gathers the tensor's bytes, which are `raw` of `reply` unless they are in shared memory.
absl::StatusOr<TensorView> ReadOutput(const ModelInferResponse::InferOutputTensor& output,
                                      const wire::Message& reply, wire::Message::Range raw,
                                      const OutputBuffer* buffer) {
  const auto malformed = [&](const absl::Status& status) {
    return Malformed(fmt::format("output {}: {}", output.name(), std::string(status.message())));
  };
  absl::StatusOr<TensorView> tensor = ReadDescription(output);
  if (!tensor.ok()) return malformed(tensor.status());
  const absl::StatusOr<size_t> size = TensorView::SizeInBytes(tensor->type, tensor->shape);
  if (!size.ok()) return malformed(size.status());
  const bool shared = buffer != nullptr && buffer->region;
  if (const size_t expected = shared ? 0 : *size; raw.size != expected) {
    return malformed(absl::InternalError(
        fmt::format("its raw contents should be {} bytes, not {}", expected, raw.size)));
  }

  std::byte* bytes = nullptr;
  if (buffer == nullptr) {
    bytes = static_cast<std::byte*>(std::malloc(std::max<size_t>(*size, 1)));
    if (bytes == nullptr) {
      return absl::ResourceExhaustedError(fmt::format("no memory for {} bytes", *size));
    }
    tensor->owner = std::shared_ptr<void>(bytes, std::free);
    PreferHugePages(bytes, *size);
  } else {
    bytes = buffer->bytes.data();
    tensor->owner = buffer->region;
    if (*size > buffer->bytes.size()) {
      return absl::InvalidArgumentError(fmt::format("output {} takes {} bytes; its buffer has {}",
                                                    output.name(), *size, buffer->bytes.size()));
    }
    if (reinterpret_cast<uintptr_t>(bytes) % SizeOf(tensor->type) != 0) {
      return absl::InvalidArgumentError(fmt::format("output {}: its buffer is not aligned for {}",
                                                    output.name(), NameOf(tensor->type)));
    }
  }
  reply.Copy(raw, bytes);
  tensor->bytes = {bytes, *size};
  return tensor;
}

absl::StatusOr<Response> ReadResponse(const wire::Message& reply, wire::Message::Range range,
                                      std::span<const OutputBuffer> buffers) {
  wire::Message::Ranges raw;
  std::string rest;
  ModelInferResponse message;
  if (!reply.Split(range, {{ModelInferResponse::kRawOutputContentsFieldNumber, raw}}, rest) ||
      !message.ParseFromString(rest)) {
    return Malformed("it cannot be parsed");
  }
  if (message.outputs().empty() || message.outputs_size() != std::ssize(raw)) {
    return Malformed(fmt::format("it has {} outputs and raw contents for {}",
                                 message.outputs_size(), raw.size()));
  }
  Response response = {.backend = Get(message.parameters(), "backend").string_param(),
                       .batch_size = Get(message.parameters(), "batch_size").int64_param()};
  for (int i = 0; i < message.outputs_size(); ++i) {
    const std::string& name = message.outputs(i).name();
    const auto buffer = std::ranges::find(buffers, name, &OutputBuffer::name);
    absl::StatusOr<TensorView> tensor =
        ReadOutput(message.outputs(i), reply, raw[i], buffer == buffers.end() ? nullptr : &*buffer);
    if (!tensor.ok()) return tensor.status();
    response.outputs.push_back({name, *std::move(tensor)});
  }
  // Otherwise the caller would take what its buffer held before for the answer.
  for (const OutputBuffer& buffer : buffers) {
    if (std::ranges::count(response.outputs, buffer.name, &Response::Output::name) == 0) {
      return Malformed("it lacks the output " + buffer.name);
    }
  }
  return response;
}

// "CODE: what is wrong". Other servers give no code.
absl::Status ParseStreamError(const std::string& text) {
  for (int number = 1; number <= static_cast<int>(absl::StatusCode::kUnauthenticated); ++number) {
    const auto code = static_cast<absl::StatusCode>(number);
    const std::string prefix = absl::StatusCodeToString(code) + ": ";
    if (text.starts_with(prefix)) return {code, text.substr(prefix.size())};
  }
  return absl::UnknownError(text);
}

}  // namespace

absl::StatusOr<Inference> EncodeRequest(const Request& request, Transport& transport,
                                        Carrier carrier) {
  Inference inference;
  Errand& errand = inference.errand;
  errand.method = kModelInfer;
  const absl::Duration timeout = request.timeout.value_or(transport.options().timeout);
  errand.deadline = absl::Now() + timeout;
  ModelInferRequest message;
  message.set_model_name(request.model);
  WriteParameters(request, *message.mutable_parameters());

  std::vector<wire::Payload> payloads;
  size_t total_bytes = 0;
  for (const auto& [name, tensor] : request.inputs) {
    if (absl::Status status = tensor.Check(); !status.ok()) {
      return Annotate("input " + name, status);
    }
    auto& input = *message.add_inputs();
    input.set_name(name);
    Describe(tensor, input);
    if (const auto region = transport.regions().Find(tensor.bytes)) {
      Place(region, tensor.bytes, *input.mutable_parameters(), errand);
      continue;
    }
    total_bytes += tensor.bytes.size();
    if (total_bytes > kMaxMessageBytes) {
      return absl::ResourceExhaustedError("the inputs pass the 2 GiB that one request can hold");
    }
    payloads.push_back({tensor.bytes, tensor.owner});
  }

  for (const auto& [name, bytes] : request.outputs) {
    auto& output = *message.add_outputs();
    output.set_name(name);
    if (bytes.empty()) continue;
    const auto region = transport.regions().Find(bytes);
    inference.buffers.push_back({name, bytes, region});
    if (!region) continue;
    Place(region, bytes, *output.mutable_parameters(), errand);
    errand.shared_output = true;
    for (const auto& input : request.inputs) errand.in_place |= Overlap(bytes, input.second.bytes);
  }
  // A stream has no gRPC deadline that could tell the server.
  const std::string_view prefix = carrier == Carrier::kStream ? SerializeTimeout(timeout) : "";
  errand.message = wire::Encode(Serialize(prefix, message),
                                ModelInferRequest::kRawInputContentsFieldNumber, payloads);
  return inference;
}

absl::StatusOr<Response> DecodeResponse(const Reply& reply, std::span<const OutputBuffer> buffers) {
  if (!reply.ok()) return reply.status();
  const wire::Message message(*reply);
  return ReadResponse(message, message.whole(), buffers);
}

absl::StatusOr<Response> DecodeStreamResponse(const Reply& reply,
                                              std::span<const OutputBuffer> buffers) {
  using Envelope = inference::ModelStreamInferResponse;
  if (!reply.ok()) return reply.status();
  const wire::Message message(*reply);
  wire::Message::Ranges errors;
  wire::Message::Ranges responses;
  std::string rest;
  if (!message.Split(message.whole(),
                     {{Envelope::kErrorMessageFieldNumber, errors},
                      {Envelope::kInferResponseFieldNumber, responses}},
                     rest)) {
    return Malformed("it cannot be parsed");
  }
  std::string error;
  if (!errors.empty()) message.Append(errors.back(), error);
  if (!error.empty()) return ParseStreamError(error);
  if (responses.size() != 1) return Malformed("it has neither one response nor an error");
  return ReadResponse(message, responses.front(), buffers);
}

}  // namespace opserve::internal
