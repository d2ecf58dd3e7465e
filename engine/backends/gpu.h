#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <span>

#include "engine/backend.h"
#include "engine/backends/round.h"
#include "kernels/gpu/program.h"

namespace opserve {

// What a GPU API must do for MakeGpuBackend. One thread uses it, but any may call the const
// methods, and one at a time may call Build.
class Gpu {
 public:
  struct Limits {
    size_t max_arena_bytes = 0;
    int max_group_size = 0;
    size_t shared_bytes = 0;  // For a group.
    bool hardware = false;
    bool activations_only = false;
    int compute_units = 0;  // 0 if the API does not say.
  };

  // A built program. It is destroyed before its Gpu.
  class Executable {
   public:
    virtual ~Executable() = default;
  };

  struct Dispatch {
    Executable* executable;
    const Round::Launch* launch;
  };

  virtual ~Gpu() = default;

  virtual Limits limits() const = 0;

  // A failure's message is the compiler's log. OUT_OF_RANGE means that this kernel needs too many
  // registers for groups of this size.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Build(
      const kernels::gpu::Program& program) = 0;

  // Uploads the round's input, runs `dispatches` in order, and hands the round its output.
  virtual absl::StatusOr<RunReport> Execute(const Round& round,
                                            std::span<const Dispatch> dispatches) = 0;
};

// A back end that packs batches into rounds, and builds each program once.
std::unique_ptr<Backend> MakeGpuBackend(std::unique_ptr<Gpu> gpu);

// The capacity for an arena that must grow to `bytes`. Growing by steps keeps regrowth rare.
size_t ArenaCapacity(size_t bytes);

}  // namespace opserve
