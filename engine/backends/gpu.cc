#include "engine/backends/gpu.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <deque>
#include <utility>
#include <variant>
#include <vector>

#include "engine/backends/program_cache.h"
#include "engine/status.h"
#include "kernels/arithmetic.h"

namespace opserve {
namespace {

using kernels::gpu::Program;

// Larger jobs take several rounds, which bounds the pinned memory that a device holds.
constexpr size_t kRoundBytes = size_t{64} << 20;

// Kernels index with 32-bit integers.
constexpr size_t kMaxArenaBytes = size_t{1} << 30;

constexpr size_t kMaxUploads = 16;
constexpr int kLargestGroup = 1024;
constexpr int kSmallestGroup = 64;

int LargestGroup(const Gpu::Limits& limits) {
  const int for_memory = limits.shared_bytes >= 32 << 10 ? kLargestGroup : kSmallGroup;
  return static_cast<int>(std::bit_floor<unsigned>(std::min(limits.max_group_size, for_memory)));
}

void Accumulate(std::optional<Seconds>& total, const std::optional<Seconds>& part) {
  if (part) total = total.value_or(Seconds{}) + *part;
}

// Sends one batch through the device, in as few rounds as it fits.
class Trip {
 public:
  Trip(Gpu& gpu, ProgramCache& programs, const PieceLimits& limits, int repeats)
      : gpu_(gpu),
        programs_(programs),
        limits_(limits),
        repeats_(repeats),
        round_(limits.capacity) {}

  // OUT_OF_RANGE asks for smaller groups.
  absl::StatusOr<RunReport> Run(std::span<const Job> batch) && {
    for (const Job& job : batch) {
      const std::vector<Round::Link> chain = LinkOnDevice(job);
      RETURN_IF_ERROR(chain.empty() ? AddStageByStage(job) : Add(chain));
    }
    RETURN_IF_ERROR(Flush());
    return report_;
  }

 private:
  // All of a job's stages, if there are several and they fit the device together.
  std::vector<Round::Link> LinkOnDevice(const Job& job) {
    if (job.stages.size() == 1) return {};
    std::vector<Round::Link> chain;
    for (const kernels::Stage& stage : job.stages) {
      auto cut = Cut(stage, {limits_.max_bytes, limits_.max_bytes, limits_.capacity});
      if (!cut || cut->size() != 1) return {};
      chain.push_back(
          {&pieces_.emplace_back(std::move(cut->front())), job.BuffersOf(chain.size())});
    }
    Round alone(limits_.capacity);
    alone.Add(chain, limits_.max_bytes);
    return alone.sizes().largest() <= limits_.max_bytes ? chain : std::vector<Round::Link>{};
  }

  // What one stage passes to the next goes through the host.
  absl::Status AddStageByStage(const Job& job) {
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
        RETURN_IF_ERROR(
            Add(std::array{Round::Link{&pieces_.emplace_back(std::move(piece)), buffers}}));
      }
      if (job.stages.size() > 1) RETURN_IF_ERROR(Flush());
    }
    return absl::OkStatus();
  }

  absl::Status Add(std::span<const Round::Link> chain) {
    while (!round_.Add(chain, limits_.preferred_bytes)) RETURN_IF_ERROR(Flush());
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (round_.empty()) return absl::OkStatus();
    Round round = std::exchange(round_, Round(limits_.capacity));
    round.Seal();
    std::vector<Gpu::Dispatch> dispatches;
    for (int i = 0; i < repeats_; ++i) {
      for (const Round::Launch& launch : round.launches()) {
        const absl::StatusOr<Gpu::Executable*> built = programs_.Get(launch.program);
        if (absl::IsOutOfRange(built.status()) && launch.program.group_size > kSmallestGroup) {
          return built.status();
        }
        if (!built.ok()) return Fault(launch, "did not build", built.status());
        dispatches.push_back({*built, &launch});
      }
    }

    const absl::StatusOr<RunReport> report = gpu_.Execute(round, dispatches);
    if (!report.ok()) return Fault(round.launches().back(), "failed", report.status());
    Accumulate(report_.upload, report->upload);
    Accumulate(report_.download, report->download);
    report_.compute += report->compute;
    report_.launches += report->launches;
    return absl::OkStatus();
  }

  static absl::Status Fault(const Round::Launch& launch, std::string_view what,
                            const absl::Status& cause) {
    return Error(absl::StatusCode::kUnavailable, "kernel {} {}: {}", launch.program.Name(), what,
                 std::string(cause.message()));
  }

  Gpu& gpu_;
  ProgramCache& programs_;
  PieceLimits limits_;
  int repeats_;
  std::deque<Piece> pieces_;
  Round round_;
  RunReport report_;
};

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(std::unique_ptr<Gpu> gpu)
      : gpu_(std::move(gpu)), largest_group_(LargestGroup(gpu_->limits())) {}

  bool Supports(const Job& job) const override {
    const kernels::Operation& operation = job.stages.front().operation;
    const bool activation = std::holds_alternative<kernels::Elementwise>(operation) ||
                            std::holds_alternative<kernels::Lookup>(operation);
    if (!activation && gpu_->limits().activations_only) return false;

    // Boxes that hop between images too large to go together would need an upload each.
    size_t uploaded = 0;
    for (const kernels::Stage& stage : job.stages) {
      const std::optional<std::vector<Piece>> pieces = Cut(stage, Limits());
      if (!pieces) return false;
      for (const Piece& piece : *pieces) uploaded += piece.x.bytes();
    }
    return uploaded <= kMaxUploads * job.bytes();
  }

  bool IsReadyFor(const Job& job) const override {
    return std::ranges::all_of(ProgramsFor(job), [this](const Program& program) {
      return programs_.Find(program) != nullptr;
    });
  }

  void GetReadyFor(const Job& job) override {
    for (const Program& program : ProgramsFor(job)) programs_.Get(program).IgnoreError();
  }

  // Copies to and from pinned memory are most of the cost. A bin's cells are read one by one, and
  // boxes are suppressed block by block.
  Seconds Estimate(const Job& job) const override {
    const Seconds time_per_work{gpu_->limits().hardware ? 0.002e-9 : 5e-9};
    Seconds time = Seconds{30e-6} + Seconds{0.12e-9} * static_cast<double>(job.bytes()) +
                   time_per_work * job.work();
    for (const kernels::Stage& stage : job.stages) {
      if (const auto* op = std::get_if<kernels::Pooling>(&stage.operation); op && op->bins) {
        time += Seconds{200e-9} * static_cast<double>(op->bins->largest_bin);
      } else if (const auto* suppression = std::get_if<kernels::Suppression>(&stage.operation)) {
        const auto anchors = static_cast<double>(suppression->anchors);
        time += Seconds{100e-9} * (anchors + 1000) +
                time_per_work * static_cast<double>(suppression->images) * anchors * anchors / 16;
      }
    }
    return time;
  }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    return Send(batch, kRoundBytes, 1);
  }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    ASSIGN_OR_RETURN(const RunReport report, Send({&job, 1}, kMaxArenaBytes, repeats));
    return report.compute / repeats;
  }

 private:
  absl::StatusOr<RunReport> Send(std::span<const Job> batch, size_t round_bytes, int repeats) {
    while (true) {
      absl::StatusOr<RunReport> report =
          Trip(*gpu_, programs_, Limits(round_bytes), repeats).Run(batch);
      programs_.Trim();
      if (!absl::IsOutOfRange(report.status())) return report;
      largest_group_ = largest_group_ / 2;
    }
  }

  // A software driver stands in for a large GPU, and so does a device that does not tell its size.
  kernels::gpu::Capacity Capacity() const {
    const Gpu::Limits limits = gpu_->limits();
    if (!limits.hardware || limits.compute_units == 0) return {largest_group_};
    return {largest_group_, int64_t{kUsualGroup} * std::bit_floor<unsigned>(limits.compute_units)};
  }

  PieceLimits Limits(size_t round_bytes = kRoundBytes) const {
    // The rest is for padding and records.
    const size_t max_bytes = std::min(gpu_->limits().max_arena_bytes, kMaxArenaBytes) / 16 * 15;
    return {std::min(round_bytes, max_bytes), max_bytes, Capacity()};
  }

  std::vector<Program> ProgramsFor(const Job& job) const {
    std::vector<Program> programs;
    for (const kernels::Stage& stage : job.stages) {
      for (const Piece& piece : Cut(stage, Limits()).value_or(std::vector<Piece>{})) {
        for (auto& pass : kernels::gpu::MakeRecipe(piece.stage, Capacity()).passes) {
          if (std::ranges::find(programs, pass.program) == programs.end()) {
            programs.push_back(std::move(pass.program));
          }
        }
      }
    }
    return programs;
  }

  std::unique_ptr<Gpu> gpu_;
  std::atomic<int> largest_group_;
  ProgramCache programs_{*gpu_};
};

}  // namespace

std::unique_ptr<Backend> MakeGpuBackend(std::unique_ptr<Gpu> gpu) {
  return std::make_unique<GpuBackend>(std::move(gpu));
}

size_t ArenaCapacity(size_t bytes) {
  constexpr size_t kSmallest = size_t{1} << 20;
  return std::max(kSmallest, RoundUp(bytes, std::max<size_t>(std::bit_floor(bytes) / 16, 1)));
}

}  // namespace opserve
