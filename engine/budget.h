#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstddef>

namespace opserve {

// Counts the memory that requests hold against one limit. Thread-safe.
class Budget {
 public:
  explicit Budget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t held() const { return held_; }

  // UNAVAILABLE if there is no room now. Large requests leave some for small ones.
  absl::Status CheckRoom(size_t bytes) const { return CheckRoom(bytes, held_); }
  absl::Status Take(size_t bytes);

  // For memory that is in use already.
  void TakeAnyway(size_t bytes) { held_ += bytes; }

  void GiveBack(size_t bytes) { held_ -= bytes; }

 private:
  absl::Status CheckRoom(size_t bytes, size_t held) const;

  const size_t limit_;
  std::atomic<size_t> held_ = 0;
};

}  // namespace opserve
