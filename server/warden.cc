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

// A burst can pass for one message that is too large, but not for so long.
constexpr int kOverflowRounds = 3;

// A GPU's compiler keeps memory on the same heap.
constexpr size_t kMostDriverHeap = size_t{1} << 30;

// For connections, calls and caches.
constexpr size_t kSlackBytes = size_t{16} << 20;

}  // namespace

Warden::Warden(Reception& reception, const Forecast& forecast, size_t max_message_bytes,
               bool has_drivers)
    : reception_(reception),
      forecast_(forecast),
      allowance_(reception.budget().limit() / 2 + kSlackBytes),
      max_message_bytes_(max_message_bytes),
      resting_heap_(HeapInUse()),
      most_driver_heap_(has_drivers ? kMostDriverHeap : 0),
      resting_resident_(PrivateResidentBytes()),
      thread_(std::bind_front(&Warden::Patrol, this)) {}

void Warden::Patrol(const std::stop_token& stop) {
  Budget& budget = reception_.budget();
  Turnstile& turnstile = reception_.turnstile();
  for (int calm_rounds = 0, overflow_rounds = 0; !stop.stop_requested();) {
    if (!reception_.AwaitAnyCall(kRestingRound)) {
      resting_heap_ = HeapInUse();
      driver_heap_ = 0;
      budget.SetOverhead(0);
      continue;
    }
    std::this_thread::sleep_for(kRound);
    const size_t resident = PrivateResidentBytes();
    if (resident > resting_resident_ + budget.limit() / 4 * 5) TrimNowAndThen();
    const size_t arrived = reception_.porters().message_bytes();
    const size_t buffered = BufferedBytes(resident);
    budget.SetOverhead(std::min(buffered, allowance_));
    overflow_rounds =
        buffered > arrived + allowance_ + max_message_bytes_ ? overflow_rounds + 1 : 0;
    const bool overflowing = overflow_rounds >= kOverflowRounds;
    const bool short_of_room = buffered > allowance_ / 2 || forecast_.overloaded() ||
                               reception_.FewCallsLeft() || reception_.ManyAnonymousCalls() ||
                               turnstile.HasWaiting();
    if (short_of_room && !Relieve(buffered, overflowing) && !turnstile.HasWaiting()) {
      driver_heap_ = std::min(driver_heap_ + buffered, most_driver_heap_);
    }
    calm_rounds = buffered > allowance_ / 4 * 3 ? 0 : calm_rounds + 1;
    if (calm_rounds == kCalmRounds) {
      turnstile.Widen();
      calm_rounds = 0;
    }
  }
}

// gRPC does not say what it holds, but the heap does. It is asked only when that could matter.
size_t Warden::BufferedBytes(size_t resident_bytes) {
  if (resident_bytes < allowance_ / 4 * 3) return 0;
  const size_t gained = std::max(HeapInUse(), resting_heap_) - resting_heap_;
  driver_heap_ = std::min(driver_heap_, gained);
  return gained - driver_heap_;
}

// Each thread's part of the heap keeps what it once needed, and together they can pass the limit.
void Warden::TrimNowAndThen() {
  if (Clock::now() < last_trim_ + kTrimInterval) return;
  TrimHeap();
  last_trim_ = Clock::now();
}

bool Warden::Relieve(size_t buffered_bytes, bool overflowing) {
  const Clock::time_point now = Clock::now();
  const bool full = buffered_bytes > allowance_;
  const bool few_calls_left = reception_.FewCallsLeft();
  const bool crowded = full || few_calls_left || reception_.turnstile().HasWaiting();

  // By when they began to wait. A stream that waits is most likely idle, unless it sends large
  // messages and has just sent one.
  std::vector<std::pair<Clock::time_point, Call*>> arriving;
  std::vector<std::pair<Clock::time_point, Call*>> quiet;
  reception_.WithCalls([&](const Reception::Calls& calls) {
    for (Call* call : calls) {
      const Call::Waits waits = call->waits();
      const bool stalled = waits.to_read < now - kStallTime;
      const bool streaming = call->method().streaming;
      if (waits.to_write < now - kStallTime && (crowded || forecast_.overloaded())) {
        call->Cancel();
      } else if (waits.to_read >= now - kPromptTime) {
        continue;
      } else if (call->method().open || (stalled && (streaming ? few_calls_left : crowded))) {
        call->StopReading(TooManyMessages());
      } else {
        (streaming && (stalled || waits.for_small_message) ? quiet : arriving)
            .emplace_back(waits.to_read, call);
      }
    }
    if (overflowing && arriving.empty() && driver_heap_ == most_driver_heap_) arriving = quiet;
    if (!full || arriving.empty()) return;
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
  return !arriving.empty();
}

}  // namespace opserve
