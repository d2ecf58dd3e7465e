#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace opserve {

// Threads are numbered as they first ask.
inline size_t ThreadNumber() {
  static std::atomic<size_t> threads = 0;
  thread_local const size_t number = threads++;
  return number;
}

// A T for each thread, as far as they go round. On many cores, a cache line that every request
// writes costs more than a small kernel does. Threads may still share a T, so it must allow that.
template <typename T>
class Sharded {
 public:
  static constexpr size_t kShards = 32;

  T& mine() { return shards_[ThreadNumber() % kShards].value; }

  void ForEach(auto visit) const {
    for (Shard& shard : shards_) visit(shard.value);
  }

 private:
  struct alignas(128) Shard {
    T value{};
  };

  mutable std::array<Shard, kShards> shards_;
};

}  // namespace opserve
