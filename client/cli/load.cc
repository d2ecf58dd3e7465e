#include "client/cli/load.h"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace opserve::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// What may be in flight at a rate. Requests past that wait, and the wait counts as latency.
constexpr size_t kMostRequestsAtARate = 4096;
constexpr size_t kMostBytesAtARate = size_t{512} << 20;

constexpr auto kWatchInterval = std::chrono::milliseconds(100);

Clock::time_point After(Clock::time_point start, double seconds) {
  return start + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
}

// What all drivers go by.
struct Run {
  const Client& client;
  const Workload& workload;
  const LoadPlan& plan;
  const size_t slots;
  const size_t drivers;
  const Clock::time_point begin = Clock::now();
  const Clock::time_point warm = After(begin, plan.warmup_seconds);
  std::atomic<Clock::time_point> end = After(warm, plan.seconds);
};

// One connection's share of the load: every `run.drivers`th slot, and request of a rate.
class Driver {
 public:
  Driver(const Run& run, size_t index) : run_(run), index_(index) {
    if (run.plan.stream) stream_ = run.client.OpenStream();
    for (size_t slot = index; slot < run.slots; slot += run.drivers) slots_.push_back({slot, slot});
    for (Slot& slot : slots_) idle_.push_back(&slot);
  }

  // At a concurrency: starts one more slot, which then sends again after each answer.
  void StartSlot() { Send(TakeSlot(), Clock::now()); }

  void StartBlockingCalls() {
    thread_ = std::jthread([this] {
      Slot& slot = TakeSlot();
      do {
        slot.due = Clock::now();
      } while (Ended(slot, run_.client.Call(RequestOf(slot))));
    });
  }

  void StartPacing() { thread_ = std::jthread(&Driver::Pace, this); }

  // Returns when the load has stopped, and each request has ended.
  void Wait() {
    if (thread_.joinable()) thread_.join();
    std::unique_lock lock(mutex_);
    slot_freed_.wait(lock, [this] { return idle_.size() == slots_.size(); });
  }

  void AddTo(Measurement& total) {
    const std::lock_guard lock(mutex_);
    total.tally.Merge(tally_);
    total.seconds = std::max(total.seconds, Seconds(last_success_ - run_.warm).count());
    total.unsent += unsent_;
  }

 private:
  struct Slot {
    size_t number;
    size_t turn;
    Clock::time_point due;
  };

  const Request& RequestOf(const Slot& slot) const {
    return run_.workload.Get(slot.number, slot.turn);
  }

  Slot& TakeSlot() {
    std::unique_lock lock(mutex_);
    slot_freed_.wait(lock, [this] { return !idle_.empty(); });
    Slot& slot = *idle_.back();
    idle_.pop_back();
    return slot;
  }

  void Send(Slot& slot, Clock::time_point due) {
    slot.due = due;
    const auto done = [this, &slot](const absl::StatusOr<Response>& response) {
      if (Ended(slot, response)) Send(slot, Clock::now());
    };
    stream_ ? stream_->CallAsync(RequestOf(slot), done)
            : run_.client.CallAsync(RequestOf(slot), done);
  }

  // True if the slot is to send again at once. Otherwise it becomes idle.
  bool Ended(Slot& slot, const absl::StatusOr<Response>& response) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    if (now >= run_.warm) tally_.Add(RequestOf(slot), response, now - slot.due);
    if (response.ok()) last_success_ = now;
    ++slot.turn;
    if (run_.plan.rate == 0 && now < run_.end.load()) return true;
    idle_.push_back(&slot);
    slot_freed_.notify_all();
    return false;
  }

  // How many of this driver's requests are due before `time`.
  int64_t TurnsBefore(Clock::time_point time) const {
    const double turns = Seconds(time - run_.begin).count() * run_.plan.rate;
    return std::llround(
        std::ceil((turns - static_cast<double>(index_)) / static_cast<double>(run_.drivers)));
  }

  void Pace() {
    prctl(PR_SET_TIMERSLACK, 1);  // Otherwise each request would start 50 µs late.
    for (int64_t taken = 0;; ++taken) {
      const size_t turn = index_ + taken * run_.drivers;
      const Clock::time_point due = After(run_.begin, static_cast<double>(turn) / run_.plan.rate);
      const auto stop = [&] { return std::min(due, run_.end.load()); };
      while (Clock::now() < stop()) {
        std::this_thread::sleep_until(std::min(stop(), Clock::now() + kWatchInterval));
      }
      if (due >= run_.end.load()) return;
      if (Clock::now() > run_.end.load() + kWatchInterval) {
        const int64_t left = TurnsBefore(run_.end.load()) - std::max(taken, TurnsBefore(run_.warm));
        const std::lock_guard lock(mutex_);
        unsent_ = std::max<int64_t>(left, 0);
        return;
      }
      Slot& slot = TakeSlot();
      slot.turn = turn;
      Send(slot, due);
    }
  }

  const Run& run_;
  const size_t index_;
  std::optional<Stream> stream_;
  std::vector<Slot> slots_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable slot_freed_;
  std::vector<Slot*> idle_;
  Tally tally_;
  Clock::time_point last_success_;
  int64_t unsent_ = 0;

  std::jthread thread_;
};

void Start(const Run& run, std::list<Driver>& drivers) {
  if (run.plan.rate > 0) {
    for (Driver& driver : drivers) driver.StartPacing();
  } else if (run.slots == 1 && !run.plan.stream) {
    drivers.front().StartBlockingCalls();
  } else {
    // In the order in which the client deals out its connections, so that each driver has one.
    for (size_t started = 0; started < run.slots;) {
      for (Driver& driver : drivers) {
        if (started++ < run.slots) driver.StartSlot();
      }
    }
  }
}

Measurement Measure(const Run& run, std::list<Driver>& drivers) {
  const Clock::time_point until =
      std::clamp(Clock::now(), run.warm, std::max(run.warm, run.end.load()));
  Measurement total = {.seconds = Seconds(until - run.warm).count()};
  for (Driver& driver : drivers) driver.AddTo(total);
  return total;
}

}  // namespace

absl::StatusOr<Measurement> RunLoad(const Client& client, std::span<const Sample> samples,
                                    const LoadPlan& plan, const Watcher& watcher) {
  const auto connections = static_cast<size_t>(plan.connections);
  const size_t slots =
      plan.rate == 0
          ? plan.concurrency
          : std::max(std::min(kMostBytesAtARate / MostBytes(samples), kMostRequestsAtARate),
                     connections);
  const absl::StatusOr<Workload> workload =
      plan.shared_memory ? Workload::InSharedMemory(client, samples, slots) : Workload(samples);
  if (!workload.ok()) return workload.status();

  Run run = {client, *workload, plan, slots, std::min(slots, connections)};
  std::list<Driver> drivers;
  while (drivers.size() < run.drivers) drivers.emplace_back(run, drivers.size());
  Start(run, drivers);
  for (Clock::time_point now = Clock::now(); now < run.end.load(); now = Clock::now()) {
    if (watcher(Seconds(now - run.begin) / (run.end.load() - run.begin), Measure(run, drivers))) {
      std::this_thread::sleep_until(std::min(now + kWatchInterval, run.end.load()));
    } else {
      run.end = now;
    }
  }
  for (Driver& driver : drivers) driver.Wait();
  return Measure(run, drivers);
}

}  // namespace opserve::cli
