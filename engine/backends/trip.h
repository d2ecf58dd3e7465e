#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "engine/backends/gpu.h"
#include "engine/backends/program_cache.h"

namespace opserve {

// Sends one batch through a GPU, round by round. The next rounds start before the first has ended,
// so that one uploads while another downloads.
class Trip {
 public:
  // Each round's kernels run `repeats` times.
  Trip(Gpu& gpu, ProgramCache& programs, const PieceLimits& limits, int repeats);

  // OUT_OF_RANGE asks for a new trip with smaller groups, so it never comes once an input is
  // overwritten.
  absl::StatusOr<RunReport> Run(std::span<const Job> batch) &&;

 private:
  struct Flight {
    Round round;
    Gpu::Landing land;
  };

  std::vector<Round::Link> LinkOnDevice(const Job& job);
  absl::Status AddStageByStage(const Job& job);
  Round::Link Link(Piece piece, const Job& job, size_t stage, const kernels::Buffers& buffers);
  absl::Status Add(std::span<const Round::Link> chain);

  absl::Status StartRound();
  absl::Status LandAllBut(size_t flights);

  Gpu& gpu_;
  ProgramCache& programs_;
  PieceLimits limits_;
  int repeats_;
  bool in_place_ = false;
  bool begun_ = false;
  std::deque<Piece> pieces_;
  Round round_;
  std::deque<Flight> flights_;
  RunReport report_;
};

}  // namespace opserve
