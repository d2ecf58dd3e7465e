#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <span>

#include "engine/backend.h"
#include "engine/backends/round.h"
#include "kernels/gpu/program.h"

namespace opserve {

// What a GPU API must do for MakeGpuBackend. Unless it is `concurrent`, one thread uses it; but any
// may call the const methods, and one at a time may call Build.
class Gpu {
 public:
  static constexpr int kSmallestGroup = 64;

  struct Limits {
    size_t max_arena_bytes = 0;
    int max_group_size = 0;
    size_t shared_bytes = 0;  // For a group.
    bool hardware = false;
    bool activations_only = false;
    int compute_units = 0;  // 0 if the API does not say.
    bool concurrent = false;
    size_t rounds_in_flight = 1;  // For each thread.
  };

  // A built program. It is destroyed before its Gpu.
  class Executable {
   public:
    virtual ~Executable() = default;
  };

  struct Dispatch {
    std::shared_ptr<Executable> executable;
    const Round::Launch* launch;
  };

  // Waits for a round, and hands it its output. Destroying it waits too.
  using Landing = absl::AnyInvocable<absl::StatusOr<RunReport>()>;

  virtual ~Gpu() = default;

  virtual Limits limits() const = 0;

  // A failure's message is the compiler's log. OUT_OF_RANGE means that this kernel needs too many
  // registers for groups of this size.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Build(
      const kernels::gpu::Program& program) = 0;

  // Lets rounds move bytes of `block` directly, for as long as it lives. False if they cannot.
  virtual bool Pin(HostBlock& /*block*/) { return false; }

  // Begins to upload the round's input, to run `dispatches` in order, and to download. The round
  // must outlive the landing.
  virtual absl::StatusOr<Landing> Start(const Round& round,
                                        std::span<const Dispatch> dispatches) = 0;

  // Frees the idle arenas that have grown.
  virtual void Rest() {}
};

// A back end that packs batches into rounds, and builds each program once.
std::unique_ptr<Backend> MakeGpuBackend(std::unique_ptr<Gpu> gpu);

inline constexpr size_t kSmallestArena = size_t{1} << 20;

// The capacity for an arena that must grow to `bytes`. Growing by steps keeps regrowth rare.
size_t ArenaCapacity(size_t bytes);

}  // namespace opserve
