#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

#include "engine/job.h"
#include "server/call_queue.h"

namespace opserve {

// One request of a call, as its handler sees it. It lasts until Reply.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual grpc::ByteBuffer TakeMessage() = 0;
  virtual Clock::time_point deadline() const = 0;
  virtual const std::atomic<bool>& cancelled() const = 0;

  // What the answer counts against the budget until it has been sent. Reply corrects it.
  virtual Budget::Share& answer_share() = 0;

  // As gRPC spells it, such as "ipv4:127.0.0.1:4242".
  virtual std::string peer() const = 0;

  // Says early how large the response will be, so that a stream does not read too far ahead.
  virtual void Expect(size_t response_bytes) = 0;

  // As CallQueue::Run, on the call's queue.
  virtual void Resume(CallQueue::Operation& operation) = 0;

  // Once. An error ends the call.
  virtual void Reply(absl::StatusOr<grpc::ByteBuffer> response) = 0;
};

struct Method {
  std::string path;
  std::function<void(Exchange&)> handle;  // It must not block.
  bool streaming = false;                 // With one response for each request.
  bool frequent = false;                  // Unary, and perhaps with large messages.
  bool open = false;                      // A health check, which needs no token.
};

}  // namespace opserve
