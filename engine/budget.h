#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "engine/sharded.h"

namespace opserve {

// Counts the memory that requests hold against one limit. Small amounts gather in each thread
// first, so those may pass the limit by a thirtieth. Thread-safe.
class Budget {
 public:
  // Counts memory that is in use already, so it is never refused. Not thread-safe.
  class Share {
   public:
    explicit Share(Budget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Resize(0); }

    size_t bytes() const { return bytes_; }

    // Gives back `taken` bytes in the same step, so that no request is let into a gap between.
    void Resize(size_t bytes, size_t taken = 0) {
      budget_.Add(static_cast<int64_t>(bytes - std::exchange(bytes_, bytes) - taken));
    }

   private:
    Budget& budget_;
    size_t bytes_ = 0;
  };

  explicit Budget(size_t limit);

  size_t limit() const { return limit_; }
  size_t held() const;

  // Nearly exact, and quick.
  bool down_to_reserve() const { return total_ >= static_cast<int64_t>(limit_ - reserve()); }

  // UNAVAILABLE if there is no room now. Large requests leave some for small ones.
  absl::Status CheckRoom(size_t bytes) const;
  absl::Status Take(size_t bytes);
  void GiveBack(size_t bytes) { Add(-static_cast<int64_t>(bytes)); }

  // Memory that is measured instead of counted. Large requests leave room for it too.
  void SetOverhead(size_t bytes) { overhead_ = bytes; }

 private:
  size_t reserve() const { return limit_ / 16; }
  absl::Status CheckRoom(size_t bytes, int64_t total) const;
  int64_t Gathered() const;
  void Add(int64_t bytes);

  const size_t limit_;
  const int64_t most_gathered_;
  std::atomic<size_t> overhead_ = 0;
  alignas(128) std::atomic<int64_t> total_ = 0;
  Sharded<std::atomic<int64_t>> gathered_;
};

}  // namespace opserve
