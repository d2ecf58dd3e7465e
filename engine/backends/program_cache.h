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

  bool Has(const kernels::gpu::Program& program) const;

  // Builds it if need be. Errors are those of Gpu::Build.
  absl::StatusOr<std::shared_ptr<Gpu::Executable>> Get(const kernels::gpu::Program& program);

  // Callers choose the chains, so programs must not pile up: this drops those that have gone unused
  // longest. It is for a thread that runs batches.
  void Trim();

 private:
  std::shared_ptr<Gpu::Executable> Find(const kernels::gpu::Program& program);

  struct Entry {
    std::shared_ptr<Gpu::Executable> executable;
    uint64_t last_use;
  };

  Gpu& gpu_;
  std::mutex building_;
  mutable std::mutex mutex_;
  uint64_t uses_ = 0;
  absl::flat_hash_map<kernels::gpu::Program, Entry> built_;
};

}  // namespace opserve
