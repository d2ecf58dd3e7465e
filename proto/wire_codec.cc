#include "proto/wire_codec.h"

#include <absl/container/inlined_vector.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "proto/wire_type.h"

namespace opserve::wire {
namespace {

// Below this size a copy costs less than a slice of its own.
constexpr size_t kLendFromBytes = 1024;

void AppendTagged(int field_number, WireType type, uint64_t number, std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 16> bytes{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(static_cast<uint32_t>(field_number) << 3 | type,
                                                    bytes.data());
  end = CodedOutputStream::WriteVarint64ToArray(number, end);
  out.append(reinterpret_cast<const char*>(bytes.data()), end - bytes.data());
}

void AppendFieldHeader(int field_number, size_t length, std::string& out) {
  AppendTagged(field_number, kLengthDelimited, length, out);
}

grpc::Slice Lend(const Payload& payload) {
  using Owner = std::shared_ptr<const void>;
  return {const_cast<std::byte*>(payload.bytes.data()), payload.bytes.size(),
          [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(payload.owner)};
}

}  // namespace

void AppendBytes(int field_number, std::string_view bytes, std::string& message) {
  AppendFieldHeader(field_number, bytes.size(), message);
  message += bytes;
}

void AppendVarint(int field_number, uint64_t value, std::string& message) {
  AppendTagged(field_number, kVarint, value, message);
}

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message) {
  return Encode(message.SerializeAsString(), /*field_number=*/0, /*payloads=*/{});
}

grpc::ByteBuffer Encode(std::string message, int field_number, std::span<const Payload> payloads,
                        int nest_in) {
  if (nest_in != 0) {
    size_t length = message.size();
    std::string header;
    for (const Payload& payload : payloads) {
      AppendFieldHeader(field_number, payload.bytes.size(), header);
      length += std::exchange(header, {}).size() + payload.bytes.size();
    }
    AppendFieldHeader(nest_in, length, header);
    message.insert(0, header);
  }
  absl::InlinedVector<grpc::Slice, 4> slices;
  for (const Payload& payload : payloads) {
    AppendFieldHeader(field_number, payload.bytes.size(), message);
    if (payload.bytes.size() < kLendFromBytes) {
      message.append(reinterpret_cast<const char*>(payload.bytes.data()), payload.bytes.size());
      continue;
    }
    slices.emplace_back(message);
    message.clear();
    slices.push_back(payload.owner ? Lend(payload)
                                   : grpc::Slice(payload.bytes.data(), payload.bytes.size()));
  }
  if (slices.empty() || !message.empty()) slices.emplace_back(message);
  return {slices.data(), slices.size()};
}

bool Decode(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  grpc::ProtoBufferReader reader(&buffer);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

}  // namespace opserve::wire
