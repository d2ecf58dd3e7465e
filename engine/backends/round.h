#pragma once

#include <absl/container/inlined_vector.h>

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

// The transfers between an arena and the host. Tensors in pinned memory go directly; all else
// passes through a staging buffer, which is laid out as the arena is, less those tensors.
class Route {
 public:
  struct Transfer {
    size_t offset;  // In the arena.
    size_t bytes;
    std::byte* direct;
    size_t staging_offset;

    std::byte* Host(std::byte* staging) const { return direct ? direct : staging + staging_offset; }
  };

  // Parts come in the arena's order. AddStaged returns the part's place in the staging buffer.
  size_t AddStaged(size_t offset, size_t bytes);
  void AddDirect(size_t offset, size_t bytes, const std::byte* host);

  std::span<const Transfer> transfers() const { return transfers_; }
  size_t staged_bytes() const { return staged_bytes_; }

 private:
  absl::InlinedVector<Transfer, 2> transfers_;
  size_t skipped_ = 0;
  size_t staged_bytes_ = 0;
};

// Pieces packed into three arenas, for one launch of each kernel that they need, and as few
// transfers as can be.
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
    size_t staged_offset = 0;
    std::vector<std::byte> records;
  };

  explicit Round(const kernels::gpu::Capacity& capacity) : capacity_(capacity) {}

  bool empty() const { return placed_.empty(); }

  // A piece, and the whole tensors that it is part of. It must outlive the round.
  struct Link {
    const Piece* piece;
    kernels::Buffers buffers;
    bool direct_x = false;  // The region is one run of pinned memory.
    bool direct_y = false;
    bool direct_indices = false;
  };

  // Adds pieces that feed each other on the device, unless that takes an arena of a round in use
  // past `max_bytes`. Only the first one's x and the last one's y are on the host.
  bool Add(std::span<const Link> chain, size_t max_bytes);

  // Places the records and plans the transfers, after the last Add.
  void Seal();

  const ArenaSizes& sizes() const { return sizes_; }
  std::span<const Launch> launches() const { return launches_; }

  const Route& upload() const { return upload_; }
  const Route& download() const { return download_; }

  // These take the staging buffers.
  void WriteInput(std::byte* staging) const;
  void ReadOutput(const std::byte* staging) const;

 private:
  // Where a link's parts are: in bytes of their arenas, and after Seal of the staging buffers.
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
  Route upload_;
  Route download_;
};

}  // namespace opserve
