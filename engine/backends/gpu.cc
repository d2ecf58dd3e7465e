#include "engine/backends/gpu.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>
#include <variant>
#include <vector>

#include "engine/status.h"
#include "kernels/arithmetic.h"

namespace opserve {
namespace {

using kernels::gpu::Program;

// Larger jobs take several rounds, which bounds the pinned memory that a device holds.
constexpr size_t kRoundBytes = size_t{64} << 20;

// Kernels index with 32-bit integers.
constexpr size_t kMaxArenaBytes = size_t{1} << 30;

// Callers choose the chains, so the programs must not pile up.
constexpr size_t kMaxPrograms = 512;

constexpr size_t kMaxUploads = 16;
constexpr int kLargestGroup = 256;
constexpr int kSmallestGroup = 64;

void Accumulate(std::optional<Seconds>& total, const std::optional<Seconds>& part) {
  if (part) total = total.value_or(Seconds{}) + *part;
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(std::unique_ptr<Gpu> gpu)
      : gpu_(std::move(gpu)),
        group_size_(static_cast<int>(
            std::bit_floor<unsigned>(std::min(gpu_->limits().max_group_size, kLargestGroup)))) {}

  bool Supports(const Job& job) const override {
    const kernels::Operation& operation = job.stage.operation;
    const bool activation = std::holds_alternative<kernels::Elementwise>(operation) ||
                            std::holds_alternative<kernels::Lookup>(operation);
    if (!activation && gpu_->limits().activations_only) return false;
    const std::optional<std::vector<Piece>> pieces = Cut(job.stage, Limits());
    if (!pieces) return false;

    // Boxes that hop between images too large to go together would need an upload each.
    size_t uploaded = 0;
    for (const Piece& piece : *pieces) uploaded += piece.x.bytes();
    return uploaded <= kMaxUploads * job.bytes();
  }

  // Copies to and from pinned memory are most of the cost. A bin's cells are read one by one.
  Seconds Estimate(const Job& job) const override {
    const Seconds time_per_work{gpu_->limits().hardware ? 0.002e-9 : 5e-9};
    Seconds time = Seconds{30e-6} + Seconds{0.12e-9} * static_cast<double>(job.bytes()) +
                   time_per_work * job.stage.work();
    if (const auto* op = std::get_if<kernels::RoiPool>(&job.stage.operation); op && op->bins) {
      time += Seconds{200e-9} * static_cast<double>(op->bins->largest_bin);
    }
    return time;
  }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    while (true) {
      absl::StatusOr<RunReport> report = RunRounds(batch, Limits(), 1);
      if (!absl::IsOutOfRange(report.status())) return report;
      group_size_ = group_size_ / 2;
      programs_.clear();
    }
  }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    PieceLimits whole = Limits();
    whole.preferred_bytes = whole.max_bytes;
    ASSIGN_OR_RETURN(const RunReport report, RunRounds({&job, 1}, whole, repeats));
    return report.compute / repeats;
  }

 private:
  PieceLimits Limits() const {
    // The rest is for padding and records.
    const size_t max_bytes = std::min(gpu_->limits().max_arena_bytes, kMaxArenaBytes) / 16 * 15;
    return {std::min(kRoundBytes, max_bytes), max_bytes, group_size_};
  }

  // OUT_OF_RANGE asks for smaller groups.
  absl::StatusOr<RunReport> RunRounds(std::span<const Job> batch, const PieceLimits& limits,
                                      int repeats) {
    std::vector<std::vector<Piece>> pieces;
    RunReport report;
    Round round(limits.group_size);
    for (const Job& job : batch) {
      std::optional<std::vector<Piece>> cut = Cut(job.stage, limits);
      if (!cut) return absl::UnimplementedError("the request is too large for the device");
      for (const Piece& piece : pieces.emplace_back(*std::move(cut))) {
        while (!round.Add(job, piece, limits.preferred_bytes)) {
          RETURN_IF_ERROR(Execute(std::exchange(round, Round(limits.group_size)), repeats, report));
        }
      }
    }
    if (!round.empty()) {
      RETURN_IF_ERROR(Execute(std::move(round), repeats, report));
    }
    return report;
  }

  absl::Status Execute(Round round, int repeats, RunReport& total) {
    round.Seal();
    if (programs_.size() >= kMaxPrograms) programs_.clear();
    std::vector<Gpu::Dispatch> dispatches;
    for (int i = 0; i < repeats; ++i) {
      for (const Round::Launch& launch : round.launches()) {
        ASSIGN_OR_RETURN(Gpu::Executable* const executable, Built(launch.program));
        dispatches.push_back({executable, &launch});
      }
    }

    const absl::StatusOr<RunReport> report = gpu_->Execute(round, dispatches);
    if (!report.ok()) {
      return Error(absl::StatusCode::kUnavailable, "kernel {} failed: {}",
                   round.launches().back().program.Name(), std::string(report.status().message()));
    }
    Accumulate(total.upload, report->upload);
    Accumulate(total.download, report->download);
    total.compute += report->compute;
    total.launches += report->launches;
    return absl::OkStatus();
  }

  absl::StatusOr<Gpu::Executable*> Built(const Program& program) {
    std::unique_ptr<Gpu::Executable>& executable = programs_[program];
    if (executable == nullptr) {
      auto built = gpu_->Build(program, group_size_);
      if (absl::IsOutOfRange(built.status()) && group_size_ > kSmallestGroup) return built.status();
      if (!built.ok()) {
        return Error(absl::StatusCode::kUnavailable, "kernel {} did not build: {}", program.Name(),
                     std::string(built.status().message()));
      }
      executable = *std::move(built);
    }
    return executable.get();
  }

  std::unique_ptr<Gpu> gpu_;
  std::atomic<int> group_size_;
  absl::flat_hash_map<Program, std::unique_ptr<Gpu::Executable>> programs_;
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
