#include "engine/backends/thread_pool.h"

#include <algorithm>
#include <chrono>

namespace opserve {

void ThreadPool::Seat::Call() {
  {
    const std::lock_guard lock(mutex);
    called = true;
  }
  wake.notify_one();
}

void ThreadPool::Seat::AwaitCall() {
  using std::chrono::steady_clock;
  const steady_clock::time_point bedtime = steady_clock::now() + std::chrono::microseconds(50);
  // Yielding leaves the core to any thread that has real work.
  while (!called && steady_clock::now() < bedtime) std::this_thread::yield();
  if (!called) {
    std::unique_lock lock(mutex);
    wake.wait(lock, [this] { return called.load(); });
  }
  called = false;
}

ThreadPool::ThreadPool(int threads) : seats_(std::max(threads, 1)) {
  for (size_t seat = 1; seat < seats_.size(); ++seat) {
    helpers_.emplace_back([this, seat] {
      while (seats_[seat].AwaitCall(), !stopping_) {
        if (RunTasks(seat)) seats_.front().Call();
      }
    });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  for (Seat& seat : seats_) seat.Call();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::ForEach(size_t count, absl::FunctionRef<void(size_t)> task, size_t most_threads) {
  const size_t used = std::min({count, threads(), most_threads});
  if (used <= 1) {
    for (size_t index = 0; index < count; ++index) task(index);
    return;
  }
  task_ = &task;
  unfinished_ = count;
  seats_in_use_ = used;
  for (uint64_t seat = 0; seat < used; ++seat) {
    seats_[seat].range = (count * (seat + 1) / used) << 32 | count * seat / used;
  }
  for (size_t seat = 1; seat < used; ++seat) seats_[seat].Call();
  if (!RunTasks(0)) seats_.front().AwaitCall();
}

// A helper may come late, even during the next call. That is safe: a range gives out an index only
// while its call lasts, and the call lasts until that index is counted.
bool ThreadPool::RunTasks(size_t seat) {
  const size_t used = seats_in_use_;
  if (seat >= used) return false;
  size_t finished = 0;
  for (size_t i = 0; i < used; ++i) {
    std::atomic<uint64_t>& range = seats_[(seat + i) % used].range;
    for (uint64_t seen = range; static_cast<uint32_t>(seen) < seen >> 32;) {
      if (!range.compare_exchange_weak(seen, seen + 1)) continue;
      (*task_)(static_cast<uint32_t>(seen));
      ++finished;
      seen = range;
    }
  }
  return finished > 0 && unfinished_.fetch_sub(finished) == finished;
}

}  // namespace opserve
