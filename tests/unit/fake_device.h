#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/backend.h"

namespace opserve {

// A device that copies x to y, and that a test can hold in the middle of a batch. It runs
// NumberedJobs, and must outlive the engine.
class FakeDevice {
 public:
  using Batches = std::vector<std::vector<int>>;

  explicit FakeDevice(BackendKind kind) : kind_(kind) {}

  Device device();

  // Set these while the device is idle.
  absl::Status open_status;
  absl::Status run_status;
  Seconds estimate{1};
  std::function<bool(const Job&)> supports = [](const Job&) { return true; };

  // Between these two, a batch starts but does not end.
  void Hold();
  void Release();

  // Waits until `count` batches have started.
  void AwaitBatches(size_t count);

  // The ids of the jobs in each batch that has started.
  Batches batches();

  // The thread of each call that opened, ran or destroyed the back end.
  std::vector<std::thread::id> threads();

 private:
  class Opened;

  void NoteThread();
  absl::StatusOr<RunReport> Run(std::span<const Job> batch);

  const BackendKind kind_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool held_ = false;
  Batches batches_;
  std::vector<std::thread::id> threads_;
};

}  // namespace opserve
