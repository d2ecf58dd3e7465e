#include "server/warden.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "server/heap.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;

constexpr auto kRound = 10ms;
constexpr auto kPromptTime = 15ms;  // A message that arrives within it is not refused.
constexpr auto kRestingRound = 500ms;
constexpr auto kTrimInterval = 250ms;
constexpr auto kStallTime = 5s;
constexpr int kCalmRounds = 10;  // Before the turnstile widens.

// For connections, calls and caches.
constexpr size_t kSlackBytes = size_t{16} << 20;

}  // namespace

Warden::Warden(Reception& reception, size_t max_message_bytes)
    : reception_(reception),
      allowance_(reception.budget().limit() / 2 + kSlackBytes),
      max_message_bytes_(max_message_bytes),
      resting_heap_(HeapInUse()),
      resting_resident_(PrivateResidentBytes()),
      thread_(std::bind_front(&Warden::Patrol, this)) {}

void Warden::Patrol(const std::stop_token& stop) {
  Budget& budget = reception_.budget();
  Turnstile& turnstile = reception_.turnstile();
  for (int calm_rounds = 0; !stop.stop_requested();) {
    if (!reception_.AwaitAnyCall(kRestingRound)) {
      resting_heap_ = HeapInUse();
      budget.SetOverhead(0);
      continue;
    }
    std::this_thread::sleep_for(kRound);
    const size_t resident = PrivateResidentBytes();
    // gRPC does not say what it holds, but the heap does. It is asked only when that could matter.
    const size_t buffered =
        resident < allowance_ / 4 * 3 ? 0 : std::max(HeapInUse(), resting_heap_) - resting_heap_;
    budget.SetOverhead(std::min(buffered, allowance_));
    if (resident > resting_resident_ + budget.limit() / 4 * 5) TrimNowAndThen();
    if (buffered > allowance_ || budget.held() > budget.limit() / 2 || reception_.FewCallsLeft() ||
        turnstile.HasWaiting()) {
      Relieve(buffered);
    }
    calm_rounds = buffered > allowance_ / 4 * 3 ? 0 : calm_rounds + 1;
    if (calm_rounds == kCalmRounds) {
      turnstile.Widen();
      calm_rounds = 0;
    }
  }
}

// Each thread's part of the heap keeps what it once needed, and together they can pass the limit.
void Warden::TrimNowAndThen() {
  if (Clock::now() < last_trim_ + kTrimInterval) return;
  TrimHeap();
  last_trim_ = Clock::now();
}

void Warden::Relieve(size_t buffered_bytes) {
  const Clock::time_point now = Clock::now();
  const bool full = buffered_bytes > allowance_;
  const bool overflowing = buffered_bytes > allowance_ + max_message_bytes_;
  // A stream that waits for a message is most likely idle, but a unary call is not.
  const bool end_slow_streams = overflowing || reception_.FewCallsLeft();
  const bool end_slow_calls = end_slow_streams || full || reception_.turnstile().HasWaiting();

  reception_.WithCalls([&](const Reception::Calls& calls) {
    std::vector<std::pair<Clock::time_point, Call*>> arriving;
    for (Call* call : calls) {
      const Call::Waits waits = call->waits();
      if (waits.to_write < now - kStallTime) {
        call->Cancel();
      } else if (waits.to_read < now - kStallTime) {
        if (call->streaming() ? end_slow_streams : end_slow_calls)
          call->StopReading(TooManyMessages());
      } else if (waits.to_read < now - kPromptTime) {
        arriving.emplace_back(waits.to_read, call);
      }
    }
    if (!full) return;
    if (overflowing && arriving.size() == 1) {
      return arriving.front().second->StopReading(
          calls.size() > 1 ? TooManyMessages()
                           : absl::ResourceExhaustedError(
                                 "the message is larger than the limit (--max-request-bytes)"));
    }
    std::ranges::sort(arriving);
    const size_t kept = (arriving.size() + 1) / 2;
    for (const auto& [since, call] : std::span(arriving).subspan(kept))
      call->StopReading(TooManyMessages());
    reception_.turnstile().Narrow(kept);
  });
}

}  // namespace opserve
