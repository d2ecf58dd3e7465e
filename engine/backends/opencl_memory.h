// The memory that an OpenCL device works with. Errors are exceptions, as in opencl_api.h.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "engine/backends/opencl_api.h"
#include "engine/host_block.h"

namespace opserve {

// Host memory that the driver has pinned, mapped for as long as it lives. The GPU reaches it
// several times faster than ordinary memory.
class PinnedMemory {
 public:
  PinnedMemory(cl::CommandQueue queue, size_t bytes);
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  cl::CommandQueue queue_;
  cl::Buffer buffer_;
  void* data_;
};

// Keeps blocks pinned until they, or this object, go. OpenCL has no call for that, but NVIDIA's
// driver pins the memory that a buffer wraps. The buffer itself must never be used or mapped: the
// driver would copy it back, over whatever a caller has written since. Thread-safe.
class PinnedBlocks {
 public:
  explicit PinnedBlocks(cl::Context context) : context_(std::move(context)) {}
  ~PinnedBlocks();

  // False, and never an exception, if the driver will not.
  bool Pin(HostBlock& block);

 private:
  struct Pins {
    std::mutex mutex;
    absl::flat_hash_map<const HostBlock*, cl::Buffer> by_block;
  };

  cl::Context context_;
  std::shared_ptr<Pins> pins_ = std::make_shared<Pins>();  // Blocks may outlive this object.
};

// A device buffer, and pinned memory for what is staged on its way. Both are kept from round to
// round, and replaced only to grow.
class OpenClArena {
 public:
  OpenClArena(cl::CommandQueue queue, cl_mem_flags access)
      : queue_(std::move(queue)), access_(access) {}

  void Reserve(size_t bytes, size_t staged_bytes);
  size_t capacity() const { return capacity_; }

  const cl::Buffer& buffer() const { return buffer_; }
  std::byte* staging() const { return staging_ ? staging_->data() : nullptr; }

 private:
  cl::CommandQueue queue_;
  cl_mem_flags access_;
  cl::Buffer buffer_;
  size_t capacity_ = 0;
  std::optional<PinnedMemory> staging_;
  size_t staging_capacity_ = 0;
};

}  // namespace opserve
