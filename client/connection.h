#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_set>

namespace opserve::internal {

// Carries serialized unary calls over one gRPC channel. Thread-safe.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Reply = absl::StatusOr<grpc::ByteBuffer>;
  using Callback = std::function<void(Reply)>;

  explicit Connection(std::string address);

  // Does the I/O on the calling thread, which saves two thread switches.
  Reply Call(const std::string& method, const grpc::ByteBuffer& request, absl::Duration timeout);

  // Calls `done` once: on the connection's thread, or at once if the connection is closed.
  void CallAsync(const std::string& method, const grpc::ByteBuffer& request, absl::Duration timeout,
                 Callback done);

  // Cancels all calls, refuses new ones and, unless a callback calls it, waits for the callbacks.
  // Must be called once before destruction.
  void Close();

 private:
  struct Exchange;

  // Sends the request, unless closed; `queue` then gives `exchange` back, for Finish.
  absl::Status Start(const std::string& method, const grpc::ByteBuffer& request,
                     absl::Duration timeout, Exchange& exchange, grpc::CompletionQueue& queue);
  Reply Finish(Exchange& exchange);
  void RunCallbacks();

  const std::string address_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue callback_queue_;

  std::mutex mutex_;  // Guards the rest.
  bool closed_ = false;
  std::unordered_set<Exchange*> in_flight_;
  std::thread callback_thread_;  // Started by the first asynchronous call.
};

}  // namespace opserve::internal
