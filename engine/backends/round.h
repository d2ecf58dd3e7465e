#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "engine/backends/pieces.h"
#include "kernels/gpu/recipe.h"

namespace opserve {

struct ArenaSizes {
  size_t input = 0;  // Tensors, tables and records.
  size_t output = 0;
  size_t scratch = 0;

  size_t largest() const { return std::max({input, output, scratch}); }
};

// One trip to a GPU: pieces packed into three arenas, for one upload, one launch of each kernel
// that they need, and one download.
class Round {
 public:
  struct Launch {
    std::pair<size_t, size_t> order;  // By stage, and then by pass.
    kernels::gpu::Program program;
    bool x_in_scratch = false;
    bool y_in_scratch = false;
    int64_t groups = 0;
    int record_count = 0;
    size_t record_offset = 0;  // In the input arena.
    std::vector<std::byte> records;
  };

  explicit Round(const kernels::gpu::Capacity& capacity) : capacity_(capacity) {}

  bool empty() const { return placed_.empty(); }

  // A piece, and the whole tensors that it is part of. It must outlive the round.
  struct Link {
    const Piece* piece;
    kernels::Buffers buffers;
  };

  // Adds pieces that feed each other on the device, unless that takes an arena of a round in use
  // past `max_bytes`. Only the first one's x and the last one's y are on the host.
  bool Add(std::span<const Link> chain, size_t max_bytes);

  // Places the records, after the last Add.
  void Seal();

  const ArenaSizes& sizes() const { return sizes_; }
  std::span<const Launch> launches() const { return launches_; }

  void WriteInput(std::byte* arena) const;
  void ReadOutput(const std::byte* arena) const;

 private:
  // Where a link's parts are, in bytes of their arenas.
  struct Placed {
    Link link;
    kernels::gpu::Recipe recipe;
    bool x_in_scratch;
    bool y_in_scratch;
    size_t x = 0;
    size_t tables = 0;
    size_t y = 0;
    size_t indices = 0;
    size_t scratch = 0;
  };

  void AddLaunches(size_t stage, const Placed& placed);

  kernels::gpu::Capacity capacity_;
  std::vector<Placed> placed_;
  std::vector<Launch> launches_;
  ArenaSizes sizes_;
  size_t record_bytes_ = 0;
};

}  // namespace opserve
