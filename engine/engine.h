#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "engine/budget.h"
#include "engine/engine_options.h"
#include "engine/job.h"
#include "engine/station.h"

namespace opserve {

// Admits jobs, and places each on the device that would finish it first. If that device fails, it
// places the job again. Thread-safe.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Start(const std::vector<Device>& devices,
                                                       EngineOptions options);

  // Answers every accepted job first.
  ~Engine();

  // Whether a job of this chain would be admitted now. It saves reading the inputs if not.
  absl::Status CheckRoomFor(const Chain& chain) const;

  // Never waits for a device. Calls `job.done` exactly once: before returning if the job is refused
  // or is small enough to run at once, else from another thread, which it must not block.
  void Submit(Job job);

  // Those given to Start, in order. One that is down has its `problem` set.
  std::vector<Device> devices() const;

  bool HasDeviceUp() const;
  bool HasHardwareGpuUp() const;

  // Jobs count against it until they are answered.
  Budget& budget() { return budget_; }
  size_t inflight_bytes() const { return budget_.held(); }

 private:
  explicit Engine(EngineOptions options);

  absl::Status CheckLimits(const Chain& chain) const;
  absl::Status Prepare(Job& job) const;

  // These leave the job with the caller if they fail.
  absl::Status Place(Job& job);
  absl::Status WhyNowhere(const Job& job) const;

  void Retry(Job& job, const absl::Status& fault);
  void Finish(Job& job, absl::StatusOr<Answer> answer);

  const EngineOptions options_;
  const Worker::Exits exits_;
  Budget budget_;
  std::deque<Station> stations_;
  std::vector<Station*> cpu_first_;
};

}  // namespace opserve
