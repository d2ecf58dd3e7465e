#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "engine/backend_kind.h"
#include "engine/budget.h"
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

  // Checks what only the data can show, sets `stages` and `work`, and allocates the outputs. After
  // it succeeds, only a device's fault can fail the job.
  absl::Status Prepare();

  // Adds those that the caller did not supply.
  absl::Status AllocateOutputs();

  // An error if the caller has left, or the deadline has passed.
  absl::Status CheckWanted(Clock::time_point now) const;

  // The tensors of stage `index`. Those between stages are null: they are the back end's.
  kernels::Buffers BuffersOf(size_t index) const;

  // The outputs, once the job has run, with those of nms and detect at their true length. Call it
  // once.
  std::vector<Tensor> TakeResults();

  size_t input_bytes() const { return chain.input_bytes(); }
  size_t output_bytes() const { return chain.output_bytes(); }
  size_t bytes() const { return chain.bytes(); }

  bool in_place() const { return inputs.front().bytes().data() == outputs.front().bytes().data(); }

  Chain chain;
  std::vector<Tensor> inputs;   // As the chain lists them.
  std::vector<Tensor> outputs;  // Likewise. Shared ones need Chain::can_share_outputs.
  std::vector<kernels::Stage> stages;
  double work = 0;

  std::optional<BackendKind> backend;  // Pins the job.
  int priority = kUsualPriority;       // 1 is the most urgent.
  Clock::time_point deadline = Clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;  // It lasts until `done` is called.
  Budget::Share* answer_share = nullptr;         // Likewise. It goes on counting the outputs.
  std::function<void(absl::StatusOr<Answer>)> done;

  // The engine's notes.
  Clock::time_point submitted;
  Seconds expected{};
  int faults = 0;
};

}  // namespace opserve
