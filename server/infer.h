// ModelInfer and ModelStreamInfer, from the request's bytes to the response's.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <functional>
#include <limits>

#include "server/call_queue.h"
#include "server/model_names.h"
#include "server/service.h"

namespace opserve {

// A message may hold this much beside its tensors' elements.
inline constexpr size_t kEnvelopeBytes = size_t{1} << 20;

// Protobuf's limit on a message, less the envelope.
inline constexpr size_t kMaxMessageTensorBytes = std::numeric_limits<int>::max() - kEnvelopeBytes;

// Consumes `message`, and never waits for a device. Calls `reply` exactly once, on any thread.
// `models` belongs to the calling thread.
void Infer(Service& service, ModelCache& models, grpc::ByteBuffer& message,
           Clock::time_point deadline, Reply reply);

// The same for one request of a stream, whose response carries any error as text. Returns the
// bytes of the outputs that are to come.
size_t StreamInfer(Service& service, ModelCache& models, grpc::ByteBuffer& message,
                   Clock::time_point deadline, std::function<void(const grpc::ByteBuffer&)> reply);

}  // namespace opserve
