// The responses to ModelInfer and ModelStreamInfer, as bytes.
#pragma once

#include <absl/status/status.h>
#include <grpcpp/support/byte_buffer.h>

#include <span>
#include <string>

#include "server/plan.h"

namespace opserve {

// The fields that do not change from one request of a plan to the next, unless the chain's results
// vary in length.
std::string EncodeResponseHead(const std::string& model_name, const Plan& plan,
                               std::span<const TensorInfo> results);

// A ModelInferResponse, or for a stream the message that holds one. It lends the answer's outputs.
grpc::ByteBuffer EncodeResponse(const std::string& head, const Plan& plan, const std::string& id,
                                const Answer& answer, bool for_stream);

grpc::ByteBuffer EncodeStreamError(const std::string& model_name, const std::string& id,
                                   const absl::Status& error);

}  // namespace opserve
