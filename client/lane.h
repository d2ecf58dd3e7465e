#pragma once

#include <absl/status/status.h>
#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

namespace opserve::internal {

// What every completion queue's tags point to. It may destroy itself.
using Event = std::function<void(bool ok)>;

enum class Wait : bool { kNo, kYes };

// Runs an event of `queue`. False if there is none, and either no wait or the queue is shut down.
bool RunNextEvent(grpc::CompletionQueue& queue, Wait wait = Wait::kYes);

// What a call gets from a client that is closed.
absl::Status ClientClosed();

// Work that has to end before the client can.
class Activity {
 public:
  // Makes it end soon. Runs on any thread, and must not call the lane.
  virtual void Cancel() = 0;

 protected:
  ~Activity() = default;
};

// The calls on one connection to each replica, and the thread that runs their events. Thread-safe.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  explicit Lane(size_t connection) : connection_(connection) {}

  // The lane whose thread this is, or null.
  static Lane* Current();

  size_t connection() const { return connection_; }

  // Only for an activity between its Enter and its Leave.
  grpc::CompletionQueue& queue() { return queue_; }

  // False once closed. The first activity that will use the queue starts the thread.
  [[nodiscard]] bool Enter(Activity& activity, bool uses_queue = true);
  void Leave(Activity& activity);

  // Only on the lane's thread. Runs `task` there once no event is ready, or after a few more.
  void WhenIdle(std::function<void()> task) { idle_tasks_.push_back(std::move(task)); }

  // Both must be called once, in this order. Close cancels all activities. Join waits for the
  // thread to run the last event, unless it is that thread that calls.
  void Close();
  void Join();

 private:
  void Serve();

  const size_t connection_;
  grpc::CompletionQueue queue_;
  std::vector<std::function<void()>> idle_tasks_;

  std::mutex mutex_;  // Guards the rest.
  bool closed_ = false;
  std::unordered_set<Activity*> activities_;
  std::thread thread_;
};

}  // namespace opserve::internal
