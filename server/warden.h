#pragma once

#include <cstddef>
#include <thread>

#include "server/reception.h"

namespace opserve {

// Bounds the memory that callers make gRPC hold, which admission cannot: a message's size is known
// only once all of it has arrived, and an answer stays until its caller takes it. While memory is
// short, it refuses the messages that began to arrive last, narrows the turnstile, and cancels
// callers who have stalled.
class Warden {
 public:
  Warden(Reception& reception, size_t max_message_bytes);

 private:
  void Patrol(const std::stop_token& stop);
  void TrimNowAndThen();
  void Relieve(size_t buffered_bytes);

  Reception& reception_;
  const size_t allowance_;  // For gRPC's buffers, besides the oldest message.
  const size_t max_message_bytes_;
  size_t resting_heap_;  // The heap in use when no call is open.
  const size_t resting_resident_;
  Clock::time_point last_trim_;
  std::jthread thread_;
};

}  // namespace opserve
