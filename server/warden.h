#pragma once

#include <cstddef>
#include <thread>

#include "server/forecast.h"
#include "server/reception.h"

namespace opserve {

// Bounds the memory that callers make gRPC hold, which admission cannot: a message's size is known
// only once all of it has arrived, and an answer stays until its caller takes it. While memory is
// short, it refuses the messages that began to arrive last, narrows the turnstile, and cancels
// callers who have stalled.
class Warden {
 public:
  Warden(Reception& reception, const Forecast& forecast, size_t max_message_bytes,
         bool has_drivers);

 private:
  void Patrol(const std::stop_token& stop);
  void TrimNowAndThen();
  size_t BufferedBytes(size_t resident_bytes);

  // False if no message on its way could be the cause. `overflowing` means that those on their way
  // hold more than the allowance and the largest that is allowed.
  bool Relieve(size_t buffered_bytes, bool overflowing);

  Reception& reception_;
  const Forecast& forecast_;
  const size_t allowance_;  // For gRPC's buffers, besides the oldest message.
  const size_t max_message_bytes_;
  size_t resting_heap_;  // The heap in use when no call is open.
  const size_t most_driver_heap_;
  size_t driver_heap_ = 0;  // What it has gained since, with no message to blame.
  const size_t resting_resident_;
  Clock::time_point last_trim_;
  std::jthread thread_;
};

}  // namespace opserve
