// Puts tensors on the wire without copying them into a protobuf message first.
#pragma once

#include <google/protobuf/message_lite.h>
#include <google/protobuf/repeated_field.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace opserve::wire {

// Bytes to send. gRPC holds `owner` for as long as it needs them, which can be past the end of the
// call. Bytes without an owner are copied.
struct Payload {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

// Serializes `message` as if its repeated bytes field `field_number` held `payloads`.
grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message, int field_number,
                        std::span<const Payload> payloads);

// The same for a message that is serialized already.
grpc::ByteBuffer Encode(std::string message, int field_number, std::span<const Payload> payloads);

// These add a field to a serialized message: a string or a nested message, and a number.
void AppendBytes(int field_number, std::string_view bytes, std::string& message);
void AppendVarint(int field_number, uint64_t value, std::string& message);

// A message whose only field, `field_number`, is the serialized `inner`. It shares inner's bytes.
grpc::ByteBuffer Nest(int field_number, const grpc::ByteBuffer& inner);

// Call it on the raw contents of the message that `buffer` will be decoded into. Protocol Buffers
// grows a string past 50 MB by doubling, with a copy each time, but reuses one that is there.
void MakeRoom(const grpc::ByteBuffer& buffer, google::protobuf::RepeatedPtrField<std::string>& raw);

// Parses `buffer`, with one copy of each tensor. False if it is not a valid `message`.
[[nodiscard]] bool Decode(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);

}  // namespace opserve::wire
