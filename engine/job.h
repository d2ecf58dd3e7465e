#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "engine/backend_kind.h"
#include "engine/chain.h"
#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// What running a batch took, by the device's own clock where it has one.
struct RunReport {
  std::optional<Seconds> upload;  // The transfers are absent on the CPU.
  Seconds compute{};
  std::optional<Seconds> download;
  int launches = 0;
};

struct Answer {
  std::vector<Tensor> outputs;
  BackendKind backend = BackendKind::kCpu;
  size_t batch_size = 0;
  Clock::duration queued{};  // From Submit until a device took the job.
  RunReport batch;
};

// One request on its way through the engine.
struct Job {
  static constexpr int kUsualPriority = 10;
  static constexpr int kLeastPriority = 100;

  // Binds `model` to `inputs`. Reads no element and allocates no tensor.
  static absl::StatusOr<Job> Create(const Model& model, std::vector<Tensor> inputs);

  // Checks what only the data can show, sets `stages`, and allocates `outputs` unless the caller
  // supplied them. After it succeeds, only a device's fault can fail the job.
  absl::Status Prepare();

  // The tensors of stage `index`. Those between stages are null: they are the back end's.
  kernels::Buffers BuffersOf(size_t index) const;

  // The outputs, once the job has run, with those of nms and detect at their true length. Call it
  // once.
  std::vector<Tensor> TakeResults();

  double work() const;
  size_t input_bytes() const;
  size_t output_bytes() const;
  size_t bytes() const {
    return input_bytes() + output_bytes() + chain.working_bytes() + chain.scratch_bytes();
  }

  Chain chain;
  std::vector<Tensor> inputs;  // In the declared order, so `x` first.
  std::vector<Tensor> outputs;
  std::vector<kernels::Stage> stages;

  std::optional<BackendKind> backend;  // Pins the job.
  int priority = kUsualPriority;       // 1 is the most urgent.
  Clock::time_point deadline = Clock::time_point::max();
  Clock::time_point submitted;
  std::function<void(absl::StatusOr<Answer>)> done;
};

}  // namespace opserve
