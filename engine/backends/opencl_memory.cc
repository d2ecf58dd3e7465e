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
  const std::lock_guard lock(pins_->mutex);
  pins_->by_block.clear();
}

bool PinnedBlocks::Pin(HostBlock& block) {
  const std::lock_guard lock(pins_->mutex);
  const auto [entry, is_new] = pins_->by_block.try_emplace(&block);
  if (is_new) {
    block.BeforeUnmap([pins = pins_, &block] {
      const std::lock_guard unpinning(pins->mutex);
      pins->by_block.erase(&block);
    });
    try {
      entry->second =
          cl::Buffer(context_, CL_MEM_USE_HOST_PTR, block.bytes().size(), block.bytes().data());
    } catch (const cl::Error&) {
      return false;  // The empty entry keeps it from being tried again.
    }
  }
  return entry->second() != nullptr;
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
