// A gRPC completion queue and its thread. They know nothing of what the calls mean.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace opserve {

// Thread-safe.
class CallQueue {
 public:
  // What a tag stands for.
  class Operation {
   public:
    virtual ~Operation() = default;
    void* tag() { return this; }
    virtual void Proceed(bool ok) = 0;  // On the queue's thread, once the operation has ended.
  };

  explicit CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue)
      : queue_(std::move(queue)) {}

  void Start() { thread_ = std::thread(&CallQueue::Serve, this); }

  // No operation may be pending, or start later.
  void Stop();

  grpc::ServerCompletionQueue* get() const { return queue_.get(); }

  // Has `operation` proceed on the queue's thread: at once if this is it. So a device's thread
  // never writes to a socket, and a whole batch costs one wake-up.
  void Run(Operation& operation);
  void Post(Operation& operation);  // The same, but never at once.

 private:
  struct Mailbox final : Operation {
    void Proceed(bool ok) override;

    std::mutex mutex;
    std::vector<Operation*> waiting;
    grpc::Alarm alarm;
  };

  void Serve();

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Mailbox mailbox_;
  std::thread thread_;
};

}  // namespace opserve
