#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <memory>
#include <mutex>

#include "engine/backends/gpu.h"

namespace opserve {

// A device's built programs. Thread-safe; a build does not hold up a look-up.
class ProgramCache {
 public:
  explicit ProgramCache(Gpu& gpu) : gpu_(gpu) {}

  // Null if it is not built.
  Gpu::Executable* Find(const kernels::gpu::Program& program) const;

  // Builds it if need be. Errors are those of Gpu::Build.
  absl::StatusOr<Gpu::Executable*> Get(const kernels::gpu::Program& program);

  // Callers choose the chains, so programs must not pile up: this drops those that have gone unused
  // longest. It may end the life of any result of Find and Get, and is for the device's own thread.
  void Trim();

 private:
  struct Entry {
    std::unique_ptr<Gpu::Executable> executable;
    mutable uint64_t last_use;
  };

  Gpu& gpu_;
  std::mutex building_;
  mutable std::mutex mutex_;
  mutable uint64_t uses_ = 0;
  absl::flat_hash_map<kernels::gpu::Program, Entry> built_;
};

}  // namespace opserve
