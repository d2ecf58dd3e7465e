// Unary calls on a gRPC completion queue. It knows nothing of what the calls mean.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace opserve {

// Takes a call's serialized response, or its error.
using Reply = std::function<void(const absl::StatusOr<grpc::ByteBuffer>&)>;

struct UnaryMethod {
  // The generated Request function of a raw method.
  std::function<void(grpc::ServerContext*, grpc::ByteBuffer*,
                     grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>*, grpc::CompletionQueue*,
                     grpc::ServerCompletionQueue*, void* tag)>
      request;

  // Must not block. It calls `reply` exactly once, now or later, on any thread.
  std::function<void(grpc::ByteBuffer& message, std::chrono::steady_clock::time_point deadline,
                     Reply reply)>
      handle;
};

// One completion queue and the thread that serves it.
class CallQueue {
 public:
  // The queue's server must have started. Only this object's thread calls `methods`, so their
  // state needs no lock.
  CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue, std::vector<UnaryMethod> methods);

  // Waits for every handler's reply, then ends the thread. Call it after the server's Shutdown,
  // and before either is destroyed.
  void Stop();

  // True if every call that arrived has had its response written, or has lost its caller.
  bool idle() const { return active_calls_ == 0; }

 private:
  class Call;

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::vector<UnaryMethod> methods_;
  std::atomic<int> calls_ = 0;  // The active ones, and those that await a caller.
  std::atomic<int> active_calls_ = 0;
  std::thread thread_;
};

}  // namespace opserve
