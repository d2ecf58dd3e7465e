// Chooses how a GPU runs one stage: its kernels, their geometry, and the memory that they need.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "kernels/arithmetic.h"
#include "kernels/gpu/program.h"
#include "kernels/gpu/records.h"
#include "kernels/stage.h"

namespace opserve::kernels::gpu {

inline constexpr size_t kSlotBytes = 16;

using AnyRecord =
    std::variant<ElementwiseRecord, LineRecord, MergeRecord, RoiRecord, SuppressionRecord>;

// What a plan needs to know of a device.
struct Capacity {
  int largest_group = 0;  // A power of two from 64 to 1024.

  // About as many lanes as keep it from waiting. With fewer, a launch takes as long as one lane, so
  // work is spread thinly. The default suits a large GPU.
  int64_t busy_lanes = 1 << 15;

  // A request with this many elements costs more than its launches, so it pays to give it kernels
  // of its own. Smaller ones keep to a few, so that any mix of them shares a launch.
  int64_t large() const { return 64 * busy_lanes; }

  int64_t compute_units() const { return DivideUp<int64_t>(busy_lanes, kUsualGroup); }
};

struct Recipe {
  struct Pass {
    Program program;
    int64_t groups = 0;
    AnyRecord record;  // Its header is left to whoever places the stage in the arenas.
  };

  absl::InlinedVector<Pass, 1> passes;  // Each needs the one before it finished.
  absl::InlinedVector<std::span<const std::byte>, 4> tables;  // To go end to end, in whole words.
  size_t before_offset = 0;  // Where in the tables the activations' attributes are.
  size_t after_offset = 0;
  size_t scratch_bytes = 0;

  size_t table_bytes() const;
};

// The recipe points into `stage`, which is not empty. It has no passes if a loop would be too long.
// Its records are of use only if x, y and the scratch are each under 2^31 bytes.
Recipe MakeRecipe(const Stage& stage, const Capacity& capacity);

}  // namespace opserve::kernels::gpu
