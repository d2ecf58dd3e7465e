#include "server/call_queue.h"

#include <utility>

namespace opserve {
namespace {

thread_local const CallQueue* own_queue = nullptr;

}  // namespace

// An operation that ends at once, such as reading a message that has arrived, comes straight back
// to the thread that began it, and wakes no other. So a stream takes in all that it has received
// before it hears of its first write, and its answers go out together.
void CallQueue::Serve() {
  constexpr int kLongestRun = 128;  // Then the queue gets its turn.
  own_queue = this;
  void* tag = nullptr;
  bool ok = false;
  const auto proceed = [&] { static_cast<Operation*>(tag)->Proceed(ok); };
  const gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  while (queue_->Next(&tag, &ok)) {
    for (int run = 0; run < kLongestRun; ++run) {
      if (queue_->DoThenAsyncNext(proceed, &tag, &ok, never) != grpc::CompletionQueue::GOT_EVENT)
        return;
    }
    proceed();
  }
}

void CallQueue::Stop() {
  queue_->Shutdown();
  if (thread_.joinable()) thread_.join();
}

void CallQueue::Run(Operation& operation) {
  own_queue == this ? operation.Proceed(true) : Post(operation);
}

void CallQueue::Post(Operation& operation) {
  const std::lock_guard lock(mailbox_.mutex);
  mailbox_.waiting.push_back(&operation);
  if (mailbox_.waiting.size() == 1) {
    mailbox_.alarm.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), mailbox_.tag());
  }
}

void CallQueue::Mailbox::Proceed(bool /*ok*/) {
  std::unique_lock lock(mutex);
  const std::vector<Operation*> due = std::exchange(waiting, {});
  lock.unlock();
  for (Operation* operation : due) operation->Proceed(true);
}

}  // namespace opserve
