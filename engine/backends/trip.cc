#include "engine/backends/trip.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "engine/block_pool.h"
#include "engine/status.h"

namespace opserve {
namespace {

void Accumulate(std::optional<Seconds>& total, const std::optional<Seconds>& part) {
  if (part) total = total.value_or(Seconds{}) + *part;
}

absl::Status Fault(const Round::Launch& launch, std::string_view what, const absl::Status& cause) {
  return Error(absl::StatusCode::kUnavailable, "kernel {} {}: {}", launch.program.Name(), what,
               std::string(cause.message()));
}

}  // namespace

Trip::Trip(Gpu& gpu, ProgramCache& programs, const PieceLimits& limits, int repeats)
    : gpu_(gpu), programs_(programs), limits_(limits), repeats_(repeats), round_(limits.capacity) {}

absl::StatusOr<RunReport> Trip::Run(std::span<const Job> batch) && {
  in_place_ = std::ranges::any_of(batch, &Job::in_place);
  for (const Job& job : batch) {
    const std::vector<Round::Link> chain = LinkOnDevice(job);
    RETURN_IF_ERROR(chain.empty() ? AddStageByStage(job) : Add(chain));
  }
  RETURN_IF_ERROR(StartRound());
  RETURN_IF_ERROR(LandAllBut(0));
  return report_;
}

// All of a job's stages, if there are several and they fit the device together.
std::vector<Round::Link> Trip::LinkOnDevice(const Job& job) {
  if (job.stages.size() == 1) return {};
  std::vector<Round::Link> chain;
  for (const kernels::Stage& stage : job.stages) {
    auto cut = Cut(stage, {limits_.max_bytes, limits_.max_bytes, limits_.capacity});
    if (!cut || cut->size() != 1) return {};
    chain.push_back(Link(std::move(cut->front()), job, chain.size(), job.BuffersOf(chain.size())));
  }
  Round alone(limits_.capacity);
  alone.Add(chain, limits_.max_bytes);
  return alone.sizes().largest() <= limits_.max_bytes ? chain : std::vector<Round::Link>{};
}

// What one stage passes to the next goes through the host.
absl::Status Trip::AddStageByStage(const Job& job) {
  std::array<std::optional<Tensor>, 2> between;
  for (size_t index = 0; index < job.stages.size(); ++index) {
    kernels::Buffers buffers = job.BuffersOf(index);
    if (index > 0) buffers.x = between[(index - 1) % 2]->bytes().data();
    if (index + 1 < job.stages.size()) {
      ASSIGN_OR_RETURN(between[index % 2], AllocateBytes(job.stages[index].y_bytes()));
      buffers.y = between[index % 2]->bytes().data();
    }
    std::optional<std::vector<Piece>> cut = Cut(job.stages[index], limits_);
    if (!cut) return absl::UnimplementedError("the request is too large for the device");
    for (Piece& piece : *cut) {
      RETURN_IF_ERROR(Add(std::array{Link(std::move(piece), job, index, buffers)}));
    }
    if (job.stages.size() > 1) {
      RETURN_IF_ERROR(StartRound());
      RETURN_IF_ERROR(LandAllBut(0));
    }
  }
  return absl::OkStatus();
}

Round::Link Trip::Link(Piece piece, const Job& job, size_t stage, const kernels::Buffers& buffers) {
  const auto direct = [this](const Region& region, const Tensor& tensor) {
    return region.count == 1 && region.length >= BlockPool::kSmallestBlock &&
           tensor.block() != nullptr && gpu_.Pin(*tensor.block());
  };
  const Piece& kept = pieces_.emplace_back(std::move(piece));
  return {.piece = &kept,
          .buffers = buffers,
          .direct_x = stage == 0 && direct(kept.x, job.inputs.front()),
          .direct_y = stage + 1 == job.stages.size() && direct(kept.y, job.outputs.front()),
          .direct_indices = direct(kept.indices, job.outputs.back())};
}

absl::Status Trip::Add(std::span<const Round::Link> chain) {
  const size_t round_bytes = std::min(limits_.preferred_bytes, limits_.overlap_bytes);
  while (!round_.Add(chain, round_bytes)) RETURN_IF_ERROR(StartRound());
  return absl::OkStatus();
}

absl::Status Trip::StartRound() {
  if (round_.empty()) return absl::OkStatus();
  // Each round in flight holds arenas of its own, so a very large one flies alone.
  const bool alone = round_.sizes().largest() > limits_.preferred_bytes;
  RETURN_IF_ERROR(LandAllBut(alone ? 0 : gpu_.limits().rounds_in_flight - 1));
  Flight& flight = flights_.emplace_back(std::exchange(round_, Round(limits_.capacity)));
  flight.round.Seal();

  std::vector<Gpu::Dispatch> dispatches;
  for (int i = 0; i < repeats_; ++i) {
    for (const Round::Launch& launch : flight.round.launches()) {
      absl::StatusOr<std::shared_ptr<Gpu::Executable>> built = programs_.Get(launch.program);
      if (absl::IsOutOfRange(built.status()) && launch.program.group_size > Gpu::kSmallestGroup &&
          !(in_place_ && begun_)) {
        return built.status();
      }
      if (!built.ok()) return Fault(launch, "did not build", built.status());
      dispatches.push_back({*std::move(built), &launch});
    }
  }
  begun_ = true;
  absl::StatusOr<Gpu::Landing> land = gpu_.Start(flight.round, dispatches);
  if (!land.ok()) return Fault(flight.round.launches().back(), "failed", land.status());
  flight.land = *std::move(land);
  return alone ? LandAllBut(0) : absl::OkStatus();
}

absl::Status Trip::LandAllBut(size_t flights) {
  for (; flights_.size() > flights; flights_.pop_front()) {
    const absl::StatusOr<RunReport> report = flights_.front().land();
    if (!report.ok())
      return Fault(flights_.front().round.launches().back(), "failed", report.status());
    Accumulate(report_.upload, report->upload);
    Accumulate(report_.download, report->download);
    report_.compute += report->compute;
    report_.launches += report->launches;
  }
  return absl::OkStatus();
}

}  // namespace opserve
