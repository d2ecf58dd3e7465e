#include "client/lane.h"

namespace opserve::internal {
namespace {

thread_local const Lane* current_lane = nullptr;

}  // namespace

bool RunNextEvent(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  if (!queue.Next(&tag, &ok)) return false;
  (*static_cast<Event*>(tag))(ok);
  return true;
}

absl::Status ClientClosed() { return absl::CancelledError("the client was destroyed"); }

const Lane* Lane::Current() { return current_lane; }

bool Lane::Enter(Activity& activity, bool uses_queue) {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  activities_.insert(&activity);
  if (uses_queue && !thread_.joinable()) {
    thread_ = std::thread([self = shared_from_this()] {
      current_lane = self.get();
      while (RunNextEvent(self->queue_)) continue;
    });
  }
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

void Lane::Join() {
  if (Current() == this) {
    thread_.detach();
  } else if (thread_.joinable()) {
    thread_.join();
  }
}

}  // namespace opserve::internal
