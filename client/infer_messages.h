// Translates between requests and responses, and the bytes on the wire.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/errand.h"
#include "client/transport.h"
#include "opserve/request.h"

namespace opserve::internal {

// Where the caller wants an output.
struct OutputBuffer {
  std::string name;
  std::span<std::byte> bytes;
  std::shared_ptr<const Region> region;  // Set if the server writes there itself.
};

struct Inference {
  Errand errand;
  std::vector<OutputBuffer> buffers;
};

enum class Carrier : bool { kUnaryCall, kStream };

absl::StatusOr<Inference> EncodeRequest(const Request& request, Transport& transport,
                                        Carrier carrier = Carrier::kUnaryCall);

// These copy each tensor once, and pass on the error of a call that failed.
absl::StatusOr<Response> DecodeResponse(const Reply& reply, std::span<const OutputBuffer> buffers);
absl::StatusOr<Response> DecodeStreamResponse(const Reply& reply,
                                              std::span<const OutputBuffer> buffers);

}  // namespace opserve::internal
