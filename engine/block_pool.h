#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "engine/host_block.h"

namespace opserve {

// Keeps the blocks of large tensors for reuse, since faulting one in and pinning it take longer
// than any kernel. A block holds whatever its last user left. Thread-safe.
class BlockPool {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  // malloc serves less than this as well, and a copy of it costs less than a transfer of its own.
  static constexpr size_t kSmallestBlock = size_t{256} << 10;

  // The one that tensors use.
  static BlockPool& Shared();

  // At least `bytes`, or null if the system has no memory. The pool must outlive the block.
  std::shared_ptr<HostBlock> Take(size_t bytes);

  // Idle blocks are given up before new ones take the total past this.
  void SetLimit(size_t bytes);

  // Returns to the system the blocks that have been idle since before `time`.
  void Trim(TimePoint time);

  size_t idle_bytes() const;

 private:
  struct Idle {
    std::unique_ptr<HostBlock> block;
    TimePoint since;
  };

  // Needs the lock. The caller frees `dropped` without it.
  void DropOldest(std::list<Idle>& dropped);

  mutable std::mutex mutex_;
  std::list<Idle> idle_;  // The newest first: it is the likeliest to be in a cache.
  size_t total_bytes_ = 0;
  size_t limit_ = size_t{1} << 30;
};

}  // namespace opserve
