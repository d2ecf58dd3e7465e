#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "engine/backend.h"
#include "engine/job.h"

namespace opserve {

struct EngineOptions {
  size_t max_request_bytes = size_t{512} << 20;  // Bounds a job's inputs, outputs and working data.
  size_t max_inflight_bytes = size_t{4} << 30;   // All of those, over all unanswered jobs.
  double max_work = 0x1p35;  // As Stage::work counts it: about ten seconds of one core.

  // Leave out a GPU that fails to open, instead of failing to start.
  bool skip_broken_gpus = false;

  // Called on a device's thread after each batch, before its jobs are answered.
  std::function<void(const Device&, size_t jobs, const absl::StatusOr<RunReport>&)> on_batch;
};

// Admits jobs, places each on a device, and runs them in batches on one thread for each device.
// Thread-safe.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Start(std::vector<Device> devices,
                                                       EngineOptions options);

  // Answers every accepted job first.
  ~Engine();

  // Never waits for a device. Calls `job.done` exactly once: before returning if the job is
  // refused, else from a device's thread, which it must not block.
  void Submit(Job job);

  // Those given to Start, in order. One that was left out has its `problem` set.
  const std::vector<Device>& devices() const { return devices_; }

  size_t inflight_bytes() const { return inflight_bytes_; }

 private:
  class Worker;

  Engine(std::vector<Device> devices, EngineOptions options);
  absl::Status Admit(const Job& job);
  absl::StatusOr<Worker*> PrepareAndPlace(Job& job) const;
  void Finish(Job& job, absl::StatusOr<Answer> answer);

  std::vector<Device> devices_;
  EngineOptions options_;
  std::atomic<size_t> inflight_bytes_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace opserve
