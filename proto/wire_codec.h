// Puts tensors on the wire without copying them into a protobuf message first.
#pragma once

#include <google/protobuf/message_lite.h>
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

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message);

// A serialized message, as if its repeated bytes field `field_number` held `payloads`. With
// `nest_in`, the result is a message that holds that one in its field of that number.
grpc::ByteBuffer Encode(std::string message, int field_number, std::span<const Payload> payloads,
                        int nest_in = 0);

// These add a field to a serialized message: a string or a nested message, and a number.
void AppendBytes(int field_number, std::string_view bytes, std::string& message);
void AppendVarint(int field_number, uint64_t value, std::string& message);

// Parses `buffer`, with one copy of each tensor. False if it is not a valid `message`.
[[nodiscard]] bool Decode(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);

}  // namespace opserve::wire
