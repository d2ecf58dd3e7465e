// Cuts a stage that is too large for a device into independent pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/gpu/recipe.h"
#include "kernels/stage.h"

namespace opserve {

// Part of a tensor: `count` runs of `length` bytes, whose starts are `pitch` apart.
struct Region {
  size_t offset = 0;
  size_t length = 0;
  size_t count = 1;
  size_t pitch = 0;

  size_t bytes() const { return length * count; }
  void Gather(const std::byte* tensor, std::byte* dense) const;
  void Scatter(const std::byte* dense, std::byte* tensor) const;
};

// A stage of its own, on the dense form of its regions.
struct Piece {
  kernels::Stage stage;
  Region x;
  Region y;
  Region indices;
};

struct PieceLimits {
  size_t preferred_bytes;  // Pieces are cut until they take this much of each arena, or less.
  size_t max_bytes;        // One that cannot be cut further may take this much.
  kernels::gpu::Capacity capacity;
  size_t overlap_bytes = SIZE_MAX;  // They are cut on to this, where their regions stay in one run.
};

// No pieces if the stage is empty. Nothing if the stage cannot be cut small enough, which happens
// when one line, or one channel of one image, is past the limit. The cuts depend on the stage
// alone, so its results are the same in any batch.
std::optional<std::vector<Piece>> Cut(const kernels::Stage& stage, const PieceLimits& limits);

}  // namespace opserve
