#include "server/warden.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace opserve {
namespace {

using namespace std::chrono_literals;

// A message that takes less than this to arrive is never refused.
constexpr auto kRound = 10ms;
constexpr auto kRestingRound = 500ms;
constexpr auto kStallTime = 5s;

// For connections, calls and caches.
constexpr size_t kSlackBytes = size_t{16} << 20;

// gRPC does not say what it holds, but it takes it all from malloc, and large tensors do not.
size_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

size_t PrivateResidentBytes() {
  size_t size = 0;
  size_t resident = 0;
  size_t shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace

Warden::Warden(Reception& reception, size_t max_message_bytes)
    : reception_(reception),
      allowance_(std::max(reception.budget().limit() / 2, max_message_bytes) + kSlackBytes),
      resting_heap_(HeapInUse()),
      thread_(std::bind_front(&Warden::Patrol, this)) {}

void Warden::Patrol(const std::stop_token& stop) {
  const Budget& budget = reception_.budget();
  while (!stop.stop_requested()) {
    if (!reception_.AwaitAnyCall(kRestingRound)) {
      resting_heap_ = HeapInUse();
      continue;
    }
    std::this_thread::sleep_for(kRound);
    const bool buffers_are_full = BuffersAreFull();
    const bool few_calls_left = reception_.FewCallsLeft();
    if (buffers_are_full || few_calls_left || budget.held() > budget.limit() / 2) {
      Relieve(buffers_are_full, few_calls_left);
    }
  }
}

// Measuring the heap locks it, so a quick bound comes first.
bool Warden::BuffersAreFull() const {
  return PrivateResidentBytes() > allowance_ && HeapInUse() > resting_heap_ + allowance_;
}

void Warden::Relieve(bool buffers_are_full, bool few_calls_left) {
  const Clock::time_point now = Clock::now();
  const absl::Status overloaded =
      absl::UnavailableError("overloaded: too many messages are arriving at once; retry later");
  reception_.WithCalls([&](const Reception::Calls& calls) {
    std::vector<std::pair<Clock::time_point, Call*>> arriving;
    for (Call* call : calls) {
      const Call::Waits waits = call->waits();
      if (waits.to_write < now - kStallTime) {
        call->Cancel();
      } else if (waits.to_read < now - kStallTime &&
                 (few_calls_left || (buffers_are_full && !call->streaming()))) {
        call->StopReading(overloaded);
      } else if (buffers_are_full && waits.to_read < now - kRound) {
        arriving.emplace_back(waits.to_read, call);
      }
    }
    if (calls.size() == 1 && arriving.size() == 1) {
      return arriving.front().second->StopReading(absl::ResourceExhaustedError(
          "the message is larger than the limit (--max-request-bytes)"));
    }
    std::ranges::sort(arriving);
    for (const auto& [since, call] : std::span(arriving).subspan(arriving.size() / 2)) {
      call->StopReading(overloaded);
    }
  });
}

}  // namespace opserve
