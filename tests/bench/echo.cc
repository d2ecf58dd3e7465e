#include "tests/bench/echo.h"

#include <absl/container/flat_hash_map.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "proto/inference.pb.h"

namespace opserve {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedOutputStream;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

// What comes before `length` bytes of a string, bytes or message field.
std::string FieldHeader(int field_number, size_t length) {
  uint8_t header[16];
  uint8_t* end = WireFormatLite::WriteTagToArray(field_number,
                                                 WireFormatLite::WIRETYPE_LENGTH_DELIMITED, header);
  return {header, CodedOutputStream::WriteVarint64ToArray(length, end)};
}

// The response up to its tensor's bytes, for a serialized InferInputTensor.
const std::string& ResponseHeader(const std::string& model, const std::string& input, size_t size) {
  thread_local absl::flat_hash_map<std::string, std::string> headers;
  std::string& header = headers[model + input];
  if (header.empty()) {
    ModelInferResponse response;
    response.set_model_name(model);
    auto& output = *response.add_outputs();
    std::ignore = output.ParseFromString(input);  // Inputs and outputs have the same fields.
    output.set_name("y");
    header = response.SerializeAsString() +
             FieldHeader(ModelInferResponse::kRawOutputContentsFieldNumber, size);
  }
  return header;
}

// A request, read as far as the start of its first tensor's bytes.
struct Envelope {
  std::string model;
  std::string id;
  std::string input;
  size_t offset = 0;
  size_t size = 0;
};

std::optional<Envelope> ReadEnvelope(grpc::ByteBuffer& request) {
  grpc::ProtoBufferReader reader(&request);
  google::protobuf::io::CodedInputStream in(&reader);
  Envelope envelope;
  // Every field of a request has a length.
  for (uint32_t tag = 0, length = 0; (tag = in.ReadTag()) != 0 && in.ReadVarint32(&length);) {
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    if (field == ModelInferRequest::kRawInputContentsFieldNumber) {
      envelope.offset = in.CurrentPosition();
      envelope.size = length;
      return envelope;
    }
    const int size = static_cast<int>(length);
    if (field == ModelInferRequest::kModelNameFieldNumber) {
      std::ignore = in.ReadString(&envelope.model, size);
    } else if (field == ModelInferRequest::kIdFieldNumber) {
      std::ignore = in.ReadString(&envelope.id, size);
    } else if (field == ModelInferRequest::kInputsFieldNumber && envelope.input.empty()) {
      std::ignore = in.ReadString(&envelope.input, size);
    } else {
      std::ignore = in.Skip(size);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<grpc::ByteBuffer> Echo(grpc::ByteBuffer& request, bool streamed) {
  const std::optional<Envelope> envelope = ReadEnvelope(request);
  if (!envelope) return std::nullopt;
  const auto& [model, id, input, offset, size] = *envelope;
  std::string header = ResponseHeader(model, input, size);
  if (!id.empty())
    header.insert(0, FieldHeader(ModelInferResponse::kIdFieldNumber, id.size()) + id);
  if (streamed) {
    header.insert(0, FieldHeader(inference::ModelStreamInferResponse::kInferResponseFieldNumber,
                                 header.size() + size));
  }

  thread_local std::vector<grpc::Slice> received, sent;
  std::ignore = request.Dump(&received);
  sent.emplace_back(header);
  size_t position = 0;
  for (const grpc::Slice& slice : received) {
    const size_t begin = std::max(position, offset);
    const size_t end = std::min(position + slice.size(), offset + size);
    if (begin < end) sent.push_back(slice.sub(begin - position, end - position));
    position += slice.size();
  }
  std::optional<grpc::ByteBuffer> response(std::in_place, sent.data(), sent.size());
  received.clear();
  sent.clear();
  return response;
}

}  // namespace opserve
