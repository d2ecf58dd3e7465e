// Calls on a gRPC completion queue. It knows nothing of what the calls mean.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <cstddef>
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

// A stream with one response for each request.
struct StreamMethod {
  std::function<void(grpc::ServerContext*,
                     grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>*,
                     grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void* tag)>
      request;

  // As for a unary method, but an error is a response like any other. It returns about how many
  // bytes the response will have.
  std::function<size_t(grpc::ByteBuffer& message, std::chrono::steady_clock::time_point deadline,
                       std::function<void(const grpc::ByteBuffer&)> reply)>
      handle;
};

struct Methods {
  std::vector<UnaryMethod> unary;
  std::vector<StreamMethod> streaming;
};

std::chrono::steady_clock::time_point DeadlineOf(const grpc::ServerContext& context);

// One completion queue and the thread that serves it.
class CallQueue {
 public:
  // The queue's server must have started. Only this object's thread calls `methods`, so their
  // state needs no lock.
  CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue, Methods methods);

  // From now on, a stream ends once it has answered what it has read.
  void BeginToStop() { stopping_ = true; }

  // Waits for every handler's reply, then ends the thread. Call it after the server's Shutdown,
  // and before either is destroyed.
  void Stop();

  // True if every request that arrived has had its response written, or has lost its caller. An
  // open stream with nothing to answer does not count.
  bool idle() const { return active_requests_ == 0; }

  // The rest is for the calls.
  class Operation {
   public:
    virtual ~Operation() = default;
    void* tag() { return this; }
    virtual void Proceed(bool ok) = 0;  // On the queue's thread, once the operation has ended.
  };

  grpc::ServerCompletionQueue* queue() const { return queue_.get(); }
  bool stopping() const { return stopping_; }
  void CallBegan() { ++calls_; }
  void CallEnded();
  void RequestBegan() { ++active_requests_; }
  void RequestEnded() { --active_requests_; }

 private:
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Methods methods_;
  std::atomic<int> calls_ = 0;  // The active ones, and those that await a caller.
  std::atomic<int> active_requests_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace opserve
