// Translates between the public types and the bytes on the wire.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "opserve/client.h"

namespace opserve::internal {

absl::StatusOr<grpc::ByteBuffer> EncodeRequest(const Request& request);

// What the calls that take no arguments send.
grpc::ByteBuffer EmptyRequest();

// These pass on the error of a call that failed, and give INTERNAL for a malformed reply.
absl::StatusOr<Response> DecodeResponse(absl::StatusOr<grpc::ByteBuffer> reply);
absl::StatusOr<OperatorList> DecodeOperatorList(absl::StatusOr<grpc::ByteBuffer> reply);
absl::StatusOr<ServerStatus> DecodeServerStatus(absl::StatusOr<grpc::ByteBuffer> reply);

}  // namespace opserve::internal
