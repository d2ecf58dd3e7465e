#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "engine/worker.h"

namespace opserve {

// Keeps one device in service: watches its Worker, and after a fault opens a new one, with
// backoff. Thread-safe.
class Station {
 public:
  // `options` and `exits` must outlive it.
  Station(Device device, const EngineOptions& options, const Worker::Exits& exits);
  ~Station() { Stop(); }

  // Of the first attempt. Call it once.
  absl::Status WaitUntilOpen() { return first_open_.get_future().get(); }

  // Returns once every job that was added has left.
  void Stop();

  BackendKind backend() const { return device_.backend; }
  bool hardware() const { return device_.hardware; }
  bool up() const { return up_; }

  // With `problem` set while it is down.
  Device Describe() const;

  // As for Worker. While the device is down there is no time, and Add leaves the job and is false.
  std::optional<Seconds> FinishTime(const Job& job, Seconds to_beat);
  [[nodiscard]] bool Add(Job& job);
  void PassOver(const Job& job);

 private:
  void Keep();
  void Supervise(Worker& worker);
  void SetProblem(const absl::Status& problem);

  // The worker, for as long as `lock` lasts; null if the device is down.
  Worker* Hold(std::shared_lock<std::shared_mutex>& lock);

  const Device device_;
  const EngineOptions& options_;
  const Worker::Exits& exits_;

  std::atomic<bool> up_ = false;
  std::shared_mutex worker_mutex_;
  Worker* worker_ = nullptr;
  std::vector<std::unique_ptr<Worker>> hanging_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string problem_;
  bool stopping_ = false;

  std::promise<absl::Status> first_open_;
  std::thread keeper_;
};

}  // namespace opserve
