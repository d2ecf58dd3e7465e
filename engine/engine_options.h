#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <functional>

#include "engine/backend.h"

namespace opserve {

struct EngineOptions {
  size_t max_request_bytes = size_t{512} << 20;  // Bounds a job's inputs, outputs and working data.
  size_t max_inflight_bytes = size_t{4} << 30;   // All of those, over all unanswered jobs.
  double max_work = 0x1p35;  // As Stage::work counts it: about ten seconds of one core.
  size_t max_batch_jobs = SIZE_MAX;

  // Start with a GPU that fails to open marked down, instead of failing to start.
  bool skip_broken_gpus = false;

  Seconds device_timeout{30};  // A launch that is this much later than expected hangs.
  Seconds first_backoff{0.5};  // Before a failed device is opened again; it then doubles.
  Seconds idle_time{15};       // After this long with no small job, a device frees its buffers.

  // Called after each batch, on the thread that ran it, before its jobs are answered.
  std::function<void(const Device&, size_t jobs, const absl::StatusOr<RunReport>&)> on_batch;

  // Called on any thread when a device goes down, with its `problem` set, and when it comes back.
  std::function<void(const Device&)> on_device_change;
};

}  // namespace opserve
