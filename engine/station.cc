#include "engine/station.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace opserve {
namespace {

constexpr Seconds kLongestBackoff{30};

// Each holds its threads and its memory for as long as it hangs.
constexpr size_t kMostHangingWorkers = 3;

bool HasComeBack(const std::unique_ptr<Worker>& worker) { return worker->Retire(); }

}  // namespace

Station::Station(Device device, const EngineOptions& options, const Worker::Exits& exits)
    : device_(std::move(device)), options_(options), exits_(exits), keeper_(&Station::Keep, this) {}

void Station::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (keeper_.joinable()) keeper_.join();
}

Device Station::Describe() const {
  Device device = device_;
  const std::lock_guard lock(mutex_);
  device.problem = problem_;
  return device;
}

Worker* Station::Hold(std::shared_lock<std::shared_mutex>& lock) {
  if (!up_) return nullptr;  // So that the keeper gets the lock.
  // The CPU never fails, so its worker stays until the last job has come.
  if (backend() != BackendKind::kCpu) lock = std::shared_lock(worker_mutex_);
  return worker_;
}

std::optional<Seconds> Station::FinishTime(const Job& job, Seconds to_beat) {
  std::shared_lock<std::shared_mutex> lock;
  Worker* worker = Hold(lock);
  return worker != nullptr ? worker->FinishTime(job, to_beat) : std::nullopt;
}

bool Station::Add(Job& job) {
  std::shared_lock<std::shared_mutex> lock;
  Worker* worker = Hold(lock);
  if (worker != nullptr) worker->Add(std::move(job));
  return worker != nullptr;
}

void Station::PassOver(const Job& job) {
  std::shared_lock<std::shared_mutex> lock;
  if (Worker* worker = Hold(lock)) worker->PassOver(job);
}

void Station::SetProblem(const absl::Status& problem) {
  bool changed = false;
  {
    const std::lock_guard lock(mutex_);
    changed = problem_ != problem.message();
    problem_ = std::string(problem.message());
    up_ = problem.ok();
  }
  changed_.notify_one();
  if (changed && options_.on_device_change) options_.on_device_change(Describe());
}

void Station::Keep() {
  Seconds backoff = options_.first_backoff;
  for (bool first = true;; first = false) {
    std::erase_if(hanging_, HasComeBack);
    if (hanging_.size() < kMostHangingWorkers) {
      auto worker = std::make_unique<Worker>(device_, options_, exits_,
                                             std::bind_front(&Station::SetProblem, this));
      const absl::Status opened = worker->WaitUntilOpen();
      if (opened.ok()) {
        const std::lock_guard lock(worker_mutex_);
        worker_ = worker.get();
      }
      SetProblem(opened);
      if (first) first_open_.set_value(opened);

      const Clock::time_point start = Clock::now();
      if (opened.ok()) Supervise(*worker);
      if (!worker->Retire()) hanging_.push_back(std::move(worker));
      if (Clock::now() - start > kLongestBackoff) backoff = options_.first_backoff;
    }
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, backoff, [this] { return stopping_; })) break;
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
  // Nothing can end a thread that is stuck in a driver.
  for (auto& worker : hanging_) {
    if (!worker->Retire()) std::ignore = worker.release();
  }
}

// Returns after a fault or a stop, once the worker's jobs have left.
void Station::Supervise(Worker& worker) {
  const auto should_end = [this] {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, options_.device_timeout / 16,
                             [this] { return stopping_ || !up_; });
  };
  while (!should_end()) {
    worker.AbandonOverdue();
    std::erase_if(hanging_, HasComeBack);
  }
  up_ = false;
  {
    const std::lock_guard lock(worker_mutex_);
    worker_ = nullptr;
  }
  do {
    worker.AbandonOverdue();
    worker.Close();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } while (!worker.Settled());
  worker.Close();  // For what a lane that hangs has left in its queue.
}

}  // namespace opserve
