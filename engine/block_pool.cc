#include "engine/block_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <iterator>

#include "kernels/arithmetic.h"

namespace opserve {
namespace {

// Four sizes to an octave, so that tensors of about one size share blocks.
size_t BlockSizeFor(size_t bytes) {
  bytes = std::max(bytes, BlockPool::kSmallestBlock);
  return RoundUp(bytes, std::bit_floor(bytes) / 4);
}

HostBlock* MapBlock(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, size, MADV_HUGEPAGE);  // Only advice, so failure does not matter.
  return new HostBlock({static_cast<std::byte*>(data), size}, /*shared=*/false);
}

}  // namespace

BlockPool& BlockPool::Shared() {
  static BlockPool& pool = *new BlockPool;  // Drivers that have pinned blocks unload first at exit.
  return pool;
}

std::shared_ptr<HostBlock> BlockPool::Take(size_t bytes) {
  const size_t size = BlockSizeFor(bytes);
  HostBlock* block = nullptr;
  {
    std::list<Idle> dropped;
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find(idle_, size, [](const Idle& idle) { return idle.block->bytes().size(); });
    if (found != idle_.end()) {
      block = found->block.release();
      idle_.erase(found);
    } else {
      while (!idle_.empty() && total_bytes_ + size > limit_) DropOldest(dropped);
      block = MapBlock(size);
      if (block == nullptr) return nullptr;
      total_bytes_ += size;
    }
  }
  return {
      block, [this](HostBlock* returned) {
        const std::lock_guard lock(mutex_);
        idle_.push_front({std::unique_ptr<HostBlock>(returned), std::chrono::steady_clock::now()});
      }};
}

void BlockPool::SetLimit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

void BlockPool::Trim(TimePoint time) {
  std::list<Idle> dropped;
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && idle_.back().since < time) DropOldest(dropped);
}

size_t BlockPool::idle_bytes() const {
  const std::lock_guard lock(mutex_);
  size_t bytes = 0;
  for (const Idle& idle : idle_) bytes += idle.block->bytes().size();
  return bytes;
}

void BlockPool::DropOldest(std::list<Idle>& dropped) {
  total_bytes_ -= idle_.back().block->bytes().size();
  dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
}

}  // namespace opserve
