// Chooses how a GPU runs one stage: its kernels, their geometry, and the memory that they need.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "kernels/gpu/program.h"
#include "kernels/gpu/records.h"
#include "kernels/stage.h"

namespace opserve::kernels::gpu {

inline constexpr size_t kSlotBytes = 16;

using AnyRecord =
    std::variant<ElementwiseRecord, LineRecord, MergeRecord, RoiRecord, SuppressionRecord>;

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
Recipe MakeRecipe(const Stage& stage, int group_size);

}  // namespace opserve::kernels::gpu
