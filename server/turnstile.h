#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "server/call_queue.h"

namespace opserve {

// While memory is short, lets only a few unary calls read their messages at a time. The others
// wait, held back by flow control: refusing them would waste what they had sent, and they would
// only send it again. Thread-safe.
class Turnstile {
 public:
  enum class Entry : uint8_t {
    kFree,     // Go on, and do not call Leave.
    kNow,      // Go on.
    kLater,    // `turn` will proceed on `queue`.
    kRefused,  // Too many wait.
  };

  explicit Turnstile(size_t most_waiting) : most_waiting_(most_waiting) {}

  // While it is not, there is no need to Enter.
  bool engaged() const { return engaged_; }

  // A connection whose last message was small does not wait.
  Entry Enter(const std::string& peer, CallQueue& queue, CallQueue::Operation& turn);
  void Leave(const std::string& peer, bool message_was_small);

  void Narrow(size_t places);  // To at most so many, and at least one.
  void Widen();                // By one place if any call waits, else it disengages.
  bool HasWaiting();

 private:
  struct Waiter {
    CallQueue* queue;
    CallQueue::Operation* turn;
  };

  void LetIn();  // Needs the lock.

  const size_t most_waiting_;
  std::atomic<bool> engaged_ = false;
  std::mutex mutex_;
  size_t places_ = 0;
  size_t inside_ = 0;
  std::deque<Waiter> waiting_;
  absl::flat_hash_set<std::string> small_senders_;
};

}  // namespace opserve
