#pragma once

#include <chrono>
#include <thread>

namespace opserve {

// Polls `condition` until it holds. The limit only keeps a broken test from hanging.
template <typename Condition>
[[nodiscard]] bool Eventually(Condition condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace opserve
