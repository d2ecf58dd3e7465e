#include "server/call_queue.h"

#include <string>
#include <utility>

#include "server/stream_call.h"

namespace opserve {
namespace {

// Calls of each method that a queue can be handed while its thread is busy. Once they are taken,
// gRPC offers new calls to the other queues.
constexpr int kAwaitedCalls = 8;

// Awaits a caller, runs the handler, and sends its reply. It has one operation on the queue at a
// time, whose tag owns it.
class UnaryCall final : public CallQueue::Operation {
 public:
  static void Await(CallQueue& owner, const UnaryMethod& method) {
    auto* call = new UnaryCall(owner, method);
    owner.CallBegan();
    method.request(&call->context_, &call->message_, &call->writer_, owner.queue(), owner.queue(),
                   call->tag());
  }

  // An await that failed means that the server is shutting down.
  void Proceed(bool ok) override {
    if (active_ || !ok) return End();
    active_ = true;
    owner_.RequestBegan();
    Await(owner_, method_);
    method_.handle(message_, DeadlineOf(context_),
                   [this](const absl::StatusOr<grpc::ByteBuffer>& response) { Send(response); });
  }

 private:
  UnaryCall(CallQueue& owner, const UnaryMethod& method) : owner_(owner), method_(method) {}

  void Send(const absl::StatusOr<grpc::ByteBuffer>& response) {
    if (response.ok()) return writer_.Finish(*response, grpc::Status::OK, tag());
    // The two libraries number their codes alike.
    writer_.FinishWithError({static_cast<grpc::StatusCode>(response.status().code()),
                             std::string(response.status().message())},
                            tag());
  }

  void End() {
    CallQueue& owner = owner_;
    if (active_) owner.RequestEnded();
    delete this;
    owner.CallEnded();
  }

  CallQueue& owner_;
  const UnaryMethod& method_;
  bool active_ = false;
  grpc::ServerContext context_;
  grpc::ByteBuffer message_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
};

}  // namespace

std::chrono::steady_clock::time_point DeadlineOf(const grpc::ServerContext& context) {
  using std::chrono::steady_clock;
  const auto left = context.deadline() - std::chrono::system_clock::now();
  // No deadline reads as the end of time, which would overflow the sum.
  return left > std::chrono::years(100) ? steady_clock::time_point::max()
                                        : steady_clock::now() + left;
}

CallQueue::CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue, Methods methods)
    : queue_(std::move(queue)), methods_(std::move(methods)) {
  for (int i = 0; i < kAwaitedCalls; ++i) {
    for (const UnaryMethod& method : methods_.unary) UnaryCall::Await(*this, method);
    for (const StreamMethod& method : methods_.streaming) StreamCall::Await(*this, method);
  }
  thread_ = std::thread([this] {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) static_cast<Operation*>(tag)->Proceed(ok);
  });
}

void CallQueue::CallEnded() {
  if (--calls_ == 0) calls_.notify_one();
}

void CallQueue::Stop() {
  // No operation may start on a queue that has been shut down, and a late reply would be one.
  for (int calls = calls_; calls != 0; calls = calls_) calls_.wait(calls);
  queue_->Shutdown();
  thread_.join();
}

}  // namespace opserve
