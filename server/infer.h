// ModelInfer and ModelStreamInfer, from the request's bytes to the response's.
#pragma once

#include <cstddef>
#include <limits>

#include "server/exchange.h"
#include "server/plan_cache.h"
#include "server/service.h"

namespace opserve {

// A message may hold this much beside its tensors' elements.
inline constexpr size_t kEnvelopeBytes = size_t{1} << 20;

// Protobuf's limit on a message, less the envelope.
inline constexpr size_t kMaxMessageTensorBytes = std::numeric_limits<int>::max() - kEnvelopeBytes;

// Never waits for a device. On a stream, an error is a response like any other.
void Infer(Service& service, PlanCache& plans, bool on_stream, Exchange& exchange);

}  // namespace opserve
