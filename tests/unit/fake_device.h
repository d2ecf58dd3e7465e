#pragma once

#include <atomic>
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
  std::function<Lane(const Job&)> lane = [](const Job&) { return Lane::kExpress; };
  std::function<bool(const Job&)> holds = [](const Job&) { return true; };

  std::atomic<int> failing_opens = 0;  // Each attempt takes one off.
  std::atomic<int> open_backends = 0;
  std::atomic<bool> built = true;
  std::atomic<int> rests = 0;

  // Between these two, a batch whose first job it `holds` starts but does not end.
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
