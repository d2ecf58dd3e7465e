#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/backends/pieces.h"
#include "engine/job.h"
#include "kernels/gpu/recipe.h"

namespace opserve {

struct ArenaSizes {
  size_t input = 0;  // Tensors, tables and records.
  size_t output = 0;
  size_t scratch = 0;
};

// One trip to a GPU: pieces packed into three arenas, for one upload, one launch of each kernel
// that they need, and one download.
class Round {
 public:
  struct Launch {
    size_t order = 0;  // Launches run in this order.
    kernels::gpu::Program program;
    int64_t groups = 0;
    int record_count = 0;
    size_t record_offset = 0;  // In the input arena.
    std::vector<std::byte> records;
  };

  explicit Round(int group_size) : group_size_(group_size) {}

  bool empty() const { return placed_.empty(); }

  // Adds a piece of `job`, unless that takes an arena of a round in use past `max_bytes`. The job
  // and the piece must outlive the round.
  bool Add(const Job& job, const Piece& piece, size_t max_bytes);

  // Places the records, after the last Add.
  void Seal();

  const ArenaSizes& sizes() const { return sizes_; }
  std::span<const Launch> launches() const { return launches_; }

  void WriteInput(std::byte* arena) const;
  void ReadOutput(const std::byte* arena) const;

 private:
  struct Placed {
    const Job* job;
    const Piece* piece;
    decltype(kernels::gpu::Recipe::tables) tables;
    ArenaSizes at;  // The tables follow x.
  };

  Launch& LaunchFor(size_t order, const kernels::gpu::Program& program);

  int group_size_;
  std::vector<Placed> placed_;
  std::vector<Launch> launches_;
  ArenaSizes sizes_;
  size_t record_bytes_ = 0;
};

}  // namespace opserve
