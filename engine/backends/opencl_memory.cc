#include "engine/backends/opencl_memory.h"

#include <utility>

namespace opserve {
namespace {

// If the bindings' own query fails to retain the context, it releases it all the same.
cl::Context ContextOf(const cl::CommandQueue& queue) {
  cl_context context = nullptr;
  queue.getInfo(CL_QUEUE_CONTEXT, &context);
  return cl::Context(context, /*retainObject=*/true);
}

}  // namespace

PinnedMemory::PinnedMemory(cl::CommandQueue queue, size_t bytes)
    : queue_(std::move(queue)),
      buffer_(ContextOf(queue_), CL_MEM_ALLOC_HOST_PTR, bytes),
      data_(queue_.enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes)) {}

PinnedMemory::~PinnedMemory() {
  clEnqueueUnmapMemObject(queue_(), buffer_(), data_, 0, nullptr, nullptr);
  clFinish(queue_());
}

PinnedBlocks::~PinnedBlocks() {
  std::unique_lock lock(pins_->mutex);
  const auto all = std::exchange(pins_->by_block, {});
  lock.unlock();
}

// No driver call holds the lock: one that hangs would stop every thread that frees a block.
bool PinnedBlocks::Pin(HostBlock& block) {
  {
    const std::lock_guard lock(pins_->mutex);
    const auto [entry, is_new] = pins_->by_block.try_emplace(&block);
    if (!is_new) return entry->second() != nullptr;
  }
  block.BeforeUnmap([pins = pins_, &block] {
    std::unique_lock lock(pins->mutex);
    const auto pin = pins->by_block.extract(&block);
    lock.unlock();
  });
  try {
    cl::Buffer pin(context_, CL_MEM_USE_HOST_PTR, block.bytes().size(), block.bytes().data());
    const std::lock_guard lock(pins_->mutex);
    pins_->by_block[&block] = std::move(pin);
    return true;
  } catch (const cl::Error&) {
    return false;  // The empty entry keeps it from being tried again.
  }
}

void OpenClArena::Reserve(size_t bytes, size_t staged_bytes) {
  if (capacity_ == 0 || bytes > capacity_) {
    capacity_ = 0;
    buffer_ = cl::Buffer(ContextOf(queue_), access_, ArenaCapacity(bytes));
    capacity_ = ArenaCapacity(bytes);
  }
  if (staged_bytes > staging_capacity_) {
    staging_capacity_ = 0;
    staging_.emplace(queue_, ArenaCapacity(staged_bytes));
    staging_capacity_ = ArenaCapacity(staged_bytes);
  }
}

}  // namespace opserve
