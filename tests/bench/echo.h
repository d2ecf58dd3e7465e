// The cheapest valid answer to an inference request: its first tensor, as the output `y`.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <optional>

namespace opserve {

// A ModelInferResponse, or with `streamed` a ModelStreamInferResponse, that shares the request's
// slices. None if the request has no raw tensor.
std::optional<grpc::ByteBuffer> Echo(grpc::ByteBuffer& request, bool streamed);

}  // namespace opserve
