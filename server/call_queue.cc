#include "server/call_queue.h"

#include <string>
#include <utility>

namespace opserve {
namespace {

// Calls of each method that a queue can be handed while its thread is busy. Once they are taken,
// gRPC offers new calls to the other queues.
constexpr int kAwaitedCalls = 8;

std::chrono::steady_clock::time_point DeadlineOf(const grpc::ServerContext& context) {
  using std::chrono::steady_clock;
  const auto left = context.deadline() - std::chrono::system_clock::now();
  // No deadline reads as the end of time, which would overflow the sum.
  return left > std::chrono::years(100) ? steady_clock::time_point::max()
                                        : steady_clock::now() + left;
}

}  // namespace

// Awaits a caller, runs the handler, and sends its reply. It has one operation on the queue at a
// time, whose tag owns it.
class CallQueue::Call {
 public:
  static void Await(CallQueue& owner, const UnaryMethod& method) {
    auto* call = new Call(owner, method);
    method.request(&call->context_, &call->message_, &call->writer_, owner.queue_.get(),
                   owner.queue_.get(), call);
  }

  // The pending operation has ended. An await that failed means that the server is shutting down.
  void Proceed(bool ok) {
    if (active_ || !ok) return End();
    active_ = true;
    ++owner_.active_calls_;
    Await(owner_, method_);
    method_.handle(message_, DeadlineOf(context_),
                   [this](const absl::StatusOr<grpc::ByteBuffer>& response) { Send(response); });
  }

 private:
  Call(CallQueue& owner, const UnaryMethod& method) : owner_(owner), method_(method) {
    ++owner_.calls_;
  }

  void Send(const absl::StatusOr<grpc::ByteBuffer>& response) {
    if (response.ok()) return writer_.Finish(*response, grpc::Status::OK, this);
    // The two libraries number their codes alike.
    writer_.FinishWithError({static_cast<grpc::StatusCode>(response.status().code()),
                             std::string(response.status().message())},
                            this);
  }

  void End() {
    CallQueue& owner = owner_;
    if (active_) --owner.active_calls_;
    delete this;
    if (--owner.calls_ == 0) owner.calls_.notify_one();
  }

  CallQueue& owner_;
  const UnaryMethod& method_;
  bool active_ = false;
  grpc::ServerContext context_;
  grpc::ByteBuffer message_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
};

CallQueue::CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue,
                     std::vector<UnaryMethod> methods)
    : queue_(std::move(queue)), methods_(std::move(methods)) {
  for (const UnaryMethod& method : methods_) {
    for (int i = 0; i < kAwaitedCalls; ++i) Call::Await(*this, method);
  }
  thread_ = std::thread([this] {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) static_cast<Call*>(tag)->Proceed(ok);
  });
}

void CallQueue::Stop() {
  // No operation may start on a queue that has been shut down, and a late reply would be one.
  for (int calls = calls_; calls != 0; calls = calls_) calls_.wait(calls);
  queue_->Shutdown();
  thread_.join();
}

}  // namespace opserve
