#include "engine/backends/gpu.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>
#include <variant>
#include <vector>

#include "engine/backends/program_cache.h"
#include "engine/backends/trip.h"
#include "engine/status.h"
#include "kernels/arithmetic.h"

namespace opserve {
namespace {

using kernels::gpu::Program;

// Larger jobs take several rounds, which bounds the pinned memory that a device holds.
constexpr size_t kRoundBytes = size_t{64} << 20;

// Long enough to hide the cost of its commands, and short enough that a large tensor has many.
constexpr size_t kOverlapBytes = size_t{8} << 20;

// Kernels index with 32-bit integers.
constexpr size_t kMaxArenaBytes = size_t{1} << 30;

constexpr size_t kMaxUploads = 16;
constexpr int kLargestGroup = 1024;

// With two, one's upload overlaps the other's download.
constexpr int kBulkLanes = 2;
constexpr size_t kExpressBytes = size_t{1} << 20;
constexpr Seconds kExpressTime{1e-3};

int LargestGroup(const Gpu::Limits& limits) {
  const int for_memory = limits.shared_bytes >= 32 << 10 ? kLargestGroup : kSmallGroup;
  return static_cast<int>(std::bit_floor<unsigned>(std::min(limits.max_group_size, for_memory)));
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(std::unique_ptr<Gpu> gpu)
      : gpu_(std::move(gpu)), largest_group_(LargestGroup(gpu_->limits())) {}

  bool Supports(const Job& job) const override {
    if (!job.chain.elementwise() && gpu_->limits().activations_only) return false;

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
    return std::ranges::all_of(ProgramsFor(job),
                               [this](const Program& program) { return programs_.Has(program); });
  }

  void GetReadyFor(const Job& job) override {
    for (const Program& program : ProgramsFor(job)) programs_.Get(program).IgnoreError();
  }

  // Moving the tensors is most of the cost, and far less without staging. A bin's cells are read
  // one by one, and boxes are suppressed block by block.
  Seconds Estimate(const Job& job) const override {
    const Gpu::Limits limits = gpu_->limits();
    const bool direct = limits.concurrent && job.bytes() > kExpressBytes;
    const Seconds time_per_byte{direct ? 0.03e-9 : 0.12e-9};
    const Seconds time_per_work{limits.hardware ? 0.002e-9 : 5e-9};
    Seconds time = Seconds{30e-6} + time_per_byte * static_cast<double>(job.bytes()) +
                   time_per_work * job.work;
    for (const kernels::Stage& stage : job.stages) {
      if (const auto* op = std::get_if<kernels::Pooling>(&stage.operation); op && op->bins) {
        time += Seconds{200e-9} * static_cast<double>(op->bins->largest_bin);
      } else if (const auto* suppression = std::get_if<kernels::Suppression>(&stage.operation)) {
        const auto anchors = static_cast<double>(suppression->anchors);
        time += Seconds{20e-9} * (anchors + 3000) +
                time_per_work * static_cast<double>(suppression->images) * anchors * anchors / 16;
      }
    }
    return time;
  }

  Lane LaneFor(const Job& job) const override {
    if (bulk_lanes() == 0) return Lane::kExpress;
    const bool small = job.bytes() <= kExpressBytes && Estimate(job) <= kExpressTime;
    return small ? Lane::kExpress : Lane::kBulk;
  }

  int bulk_lanes() const override { return gpu_->limits().concurrent ? kBulkLanes : 0; }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    return Send(batch, Limits(), 1);
  }

  void Rest() override { gpu_->Rest(); }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    const size_t max_bytes = Limits().max_bytes;
    ASSIGN_OR_RETURN(const RunReport report, Send({&job, 1}, {max_bytes, max_bytes}, repeats));
    return report.compute / repeats;
  }

 private:
  absl::StatusOr<RunReport> Send(std::span<const Job> batch, PieceLimits limits, int repeats) {
    while (true) {
      limits.capacity = Capacity();
      absl::StatusOr<RunReport> report = Trip(*gpu_, programs_, limits, repeats).Run(batch);
      programs_.Trim();
      if (!absl::IsOutOfRange(report.status())) return report;
      int tried = limits.capacity.largest_group;  // Another lane may have halved it already.
      largest_group_.compare_exchange_strong(tried, tried / 2);
    }
  }

  // A software driver stands in for a large GPU, and so does a device that does not tell its size.
  kernels::gpu::Capacity Capacity() const {
    const Gpu::Limits limits = gpu_->limits();
    if (!limits.hardware || limits.compute_units == 0) return {largest_group_};
    return {largest_group_, int64_t{kUsualGroup} * std::bit_floor<unsigned>(limits.compute_units)};
  }

  PieceLimits Limits() const {
    // The rest is for padding and records.
    const size_t max_bytes = std::min(gpu_->limits().max_arena_bytes, kMaxArenaBytes) / 16 * 15;
    return {std::min(kRoundBytes, max_bytes), max_bytes, Capacity(),
            gpu_->limits().rounds_in_flight > 1 ? kOverlapBytes : SIZE_MAX};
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
  return std::max(kSmallestArena, RoundUp(bytes, std::max<size_t>(std::bit_floor(bytes) / 16, 1)));
}

}  // namespace opserve
