#include "client/lane.h"

namespace opserve::internal {
namespace {

// So that a busy lane does not put its idle tasks off for ever.
constexpr int kMostEventsBeforeIdleTasks = 32;

thread_local Lane* current_lane = nullptr;

}  // namespace

bool RunNextEvent(grpc::CompletionQueue& queue, Wait wait) {
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec deadline =
      wait == Wait::kYes ? gpr_inf_future(GPR_CLOCK_MONOTONIC) : gpr_inf_past(GPR_CLOCK_MONOTONIC);
  if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
  (*static_cast<Event*>(tag))(ok);
  return true;
}

absl::Status ClientClosed() { return absl::CancelledError("the client was destroyed"); }

Lane* Lane::Current() { return current_lane; }

bool Lane::Enter(Activity& activity, bool uses_queue) {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  activities_.insert(&activity);
  if (uses_queue && !thread_.joinable()) thread_ = std::thread(&Lane::Serve, shared_from_this());
  return true;
}

void Lane::Leave(Activity& activity) {
  const std::lock_guard lock(mutex_);
  activities_.erase(&activity);
  if (closed_ && activities_.empty()) queue_.Shutdown();
}

void Lane::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (Activity* activity : activities_) activity->Cancel();
  if (activities_.empty()) queue_.Shutdown();
}

void Lane::Serve() {
  current_lane = this;
  while (RunNextEvent(queue_)) {
    while (!idle_tasks_.empty()) {
      for (int i = 0; i < kMostEventsBeforeIdleTasks && RunNextEvent(queue_, Wait::kNo);) ++i;
      for (const std::function<void()>& task : std::exchange(idle_tasks_, {})) task();
    }
  }
}

void Lane::Join() {
  if (Current() == this) {
    thread_.detach();
  } else if (thread_.joinable()) {
    thread_.join();
  }
}

}  // namespace opserve::internal
