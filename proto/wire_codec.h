// Puts tensors on the wire without copying them into a protobuf message first.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <memory>
#include <span>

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

// Parses `buffer`, with one copy of each tensor. False if it is not a valid `message`.
[[nodiscard]] bool Decode(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);

}  // namespace opserve::wire
