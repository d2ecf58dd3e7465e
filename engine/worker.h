#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "engine/backend.h"
#include "engine/batcher.h"
#include "engine/calibration.h"
#include "engine/engine_options.h"

namespace opserve {

// A device from its opening until it is closed or fails: its queues, and a thread for each lane.
class Worker {
 public:
  // Each job that was added goes to one of these, once.
  struct Exits {
    std::function<void(Job&, absl::StatusOr<Answer>)> finish;
    std::function<void(Job&, const absl::Status& fault)> retry;  // It can run elsewhere.
  };

  // `on_fault` comes before the first retry. All arguments must last until Settled.
  Worker(const Device& device, const EngineOptions& options, const Exits& exits,
         std::function<void(const absl::Status&)> on_fault);

  // Requires that Retire was true.
  ~Worker();

  // Call once, before anything else. Unless it is OK, only Retire may follow.
  absl::Status WaitUntilOpen();

  // How long from now until the job would be done here; nothing if it is not supported. It need
  // not be exact past `to_beat`.
  std::optional<Seconds> FinishTime(const Job& job, Seconds to_beat);

  // Runs the job now if it belongs on the caller's thread, else queues it.
  void Add(Job job);

  void PassOver(const Job& job) { calibration_.PassOver(job); }

  // The rest is for one thread.

  // Takes back the jobs of a launch that has gone on too long. That is a fault.
  void AbandonOverdue();

  // After the last Add. What is queued still runs, unless there was a fault.
  void Close();

  // After Close: whether every job has left.
  bool Settled() const;

  // After that: closes the back end. False for as long as a driver's call hangs.
  [[nodiscard]] bool Retire();

 private:
  struct Queue {
    Batcher batcher;
    std::atomic<double> backlog_seconds = 0;
  };

  // One thread, and what it has in hand.
  struct Runner {
    std::thread thread;
    std::atomic<bool> ended = false;
    std::atomic<bool> abandoned = false;
    std::mutex mutex;  // Guards the next two, and the change of `abandoned`.
    std::span<const Job> jobs;
    Clock::time_point overdue = Clock::time_point::max();
  };

  Queue& QueueFor(const Job& job);
  Seconds Expect(const Job& job) const;
  void Enqueue(Queue& queue, Job& job);
  void BuildAhead(const Job& job);

  void OpenAndServe(Runner& runner);
  void Serve(Runner& runner, Queue& queue);
  void Build(Runner& runner);

  // Waits for a batch, and gives those of its jobs that should still run. Nothing once closed.
  std::optional<std::vector<Job>> Take(Queue& queue);

  // False if the jobs were abandoned meanwhile. Only this object may be touched after that.
  bool Watch(Runner& runner, std::span<const Job> jobs, Seconds limit,
             const std::function<void()>& work);

  void Conclude(std::span<Job> batch, Clock::time_point taken, Seconds took,
                const absl::StatusOr<RunReport>& report);
  void Fail(const absl::Status& fault);
  void Retry(Job& job);

  const Device& device_;
  const EngineOptions& options_;
  const Exits& exits_;
  const std::function<void(const absl::Status&)> on_fault_;

  Backend* backend_ = nullptr;
  Calibration calibration_;
  Queue express_;
  Queue bulk_;
  Queue unbuilt_;
  std::atomic<bool> building_ahead_ = false;

  std::once_flag first_fault_;
  absl::Status fault_;
  std::atomic<bool> failed_ = false;  // Set after `fault_`.

  std::promise<absl::Status> opened_;
  std::promise<void> may_destroy_;
  std::promise<void> closed_;
  std::future<void> retired_;
  std::deque<Runner> runners_;  // The first opens the back end, runs kExpress, and destroys it.
};

}  // namespace opserve
