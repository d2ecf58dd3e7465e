#pragma once

#include <cstddef>
#include <thread>

#include "server/reception.h"

namespace opserve {

// Bounds the memory that callers make gRPC hold, which admission cannot: a message's size is known
// only once all of it has arrived, and an answer stays until its caller takes it. While memory is
// short, it refuses the messages that began to arrive last, and cancels callers who have stalled.
class Warden {
 public:
  Warden(Reception& reception, size_t max_message_bytes);

 private:
  void Patrol(const std::stop_token& stop);
  bool BuffersAreFull() const;
  void Relieve(bool buffers_are_full, bool few_calls_left);

  Reception& reception_;
  const size_t allowance_;  // For gRPC's buffers.
  size_t resting_heap_;     // The heap in use when no call is open.
  std::jthread thread_;
};

}  // namespace opserve
