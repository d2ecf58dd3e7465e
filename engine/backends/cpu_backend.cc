#include "engine/backends/cpu_backend.h"

#include <absl/container/inlined_vector.h>
#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/backends/thread_pool.h"
#include "engine/resources.h"
#include "engine/status.h"
#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

namespace opserve {
namespace {

namespace cpu = kernels::cpu;

constexpr Seconds kTimePerJob{0.3e-6};
constexpr Seconds kTimePerWork{0.25e-9};

// About 10 microseconds. Less is not worth calling a thread for.
constexpr double kWorkPerThread = 1 << 16;

// More tasks than threads even out late starts and uneven units.
constexpr size_t kTasksPerThread = 4;

// A job is admitted with one thread's scratch. All the other threads together may hold this much.
constexpr size_t kHelpersScratchBytes = size_t{1} << 30;

// Up to about a tenth of a millisecond, a queue would cost more than it could save.
constexpr double kCallerWork = 1 << 19;
constexpr size_t kCallerBytes = size_t{4} << 20;

constexpr double kExpressWork = 1 << 24;
constexpr size_t kExpressBytes = size_t{8} << 20;

size_t ThreadsFor(double work, const ThreadPool& pool) {
  const auto most = static_cast<double>(pool.threads());
  return static_cast<size_t>(std::clamp(work / kWorkPerThread, 1.0, most));
}

// One stage of each job of a batch, cut up for the threads of a pool.
class Tasks {
 public:
  explicit Tasks(ThreadPool& pool) : pool_(pool) {}

  void Add(const kernels::Stage& stage, const kernels::Buffers& buffers) {
    const int64_t units = cpu::CountUnits(stage);
    const double work = stage.work();
    const int64_t count = std::min(units, static_cast<int64_t>(Shares(work)));
    for (int64_t i = 0; i < count; ++i) {
      tasks_.push_back({&stage, buffers, {units * i / count, units * (i + 1) / count}});
    }
    work_ += work;
    scratch_bytes_ = std::max(scratch_bytes_, cpu::ScratchBytes(stage));
  }

  void Run() const {
    const size_t shares = std::min(Shares(work_), tasks_.size());
    const auto run = [&](size_t share) {
      for (size_t i = share; i < tasks_.size(); i += shares) {
        cpu::Run(*tasks_[i].stage, tasks_[i].buffers, tasks_[i].units);
      }
    };
    pool_.ForEach(shares, run,
                  std::min(ThreadsFor(work_, pool_), 1 + kHelpersScratchBytes / scratch_bytes_));
  }

 private:
  struct Task {
    const kernels::Stage* stage;
    kernels::Buffers buffers;
    cpu::Units units;
  };

  // Into how many shares it pays to cut `work`.
  size_t Shares(double work) const {
    const size_t threads = ThreadsFor(work, pool_);
    return threads == 1 ? 1 : threads * kTasksPerThread;
  }

  ThreadPool& pool_;
  absl::InlinedVector<Task, 1> tasks_;
  double work_ = 0;
  size_t scratch_bytes_ = 1;  // The most that one task holds, and never 0.
};

// The job's x, where nobody can change it if that could mislead a kernel.
absl::StatusOr<const std::byte*> SteadyX(const Job& job, ThreadPool& pool,
                                         std::vector<Tensor>& held) {
  const Tensor& x = job.inputs.front();
  if (!x.shared() || job.stages.front().oblivious()) return x.bytes().data();
  constexpr size_t kChunk = size_t{256} << 10;
  const size_t size = x.bytes().size();
  ASSIGN_OR_RETURN(Tensor copy, AllocateBytes(size));
  pool.ForEach(DivideUp(size, kChunk), [&](size_t chunk) {
    const size_t offset = chunk * kChunk;
    std::memcpy(&copy.bytes()[offset], &x.bytes()[offset], std::min(kChunk, size - offset));
  });
  return held.emplace_back(std::move(copy)).bytes().data();
}

absl::StatusOr<RunReport> RunOn(ThreadPool& pool, std::span<const Job> batch) {
  const Clock::time_point start = Clock::now();
  RunReport report;
  std::vector<Tensor> held;
  absl::InlinedVector<const std::byte*, 1> next_x(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    ASSIGN_OR_RETURN(next_x[i], SteadyX(batch[i], pool, held));
  }
  for (size_t index = 0; index < batch.front().stages.size(); ++index) {
    Tasks tasks(pool);
    for (size_t i = 0; i < batch.size(); ++i) {
      const kernels::Stage& stage = batch[i].stages[index];
      kernels::Buffers buffers = batch[i].BuffersOf(index);
      buffers.x = next_x[i];
      if (index + 1 < batch[i].stages.size()) {
        ASSIGN_OR_RETURN(Tensor y, AllocateBytes(stage.y_bytes()));
        next_x[i] = buffers.y = held.emplace_back(std::move(y)).bytes().data();
      }
      if (!stage.empty()) tasks.Add(stage, buffers);
    }
    tasks.Run();
    ++report.launches;
  }
  report.compute = Clock::now() - start;
  return report;
}

class CpuBackend final : public Backend {
 public:
  // Large jobs leave some cores free, so that small requests find one at once.
  explicit CpuBackend(int threads) : express_(threads), bulk_(threads - threads / 8) {}

  bool Supports(const Job& /*job*/) const override { return true; }

  Seconds Estimate(const Job& job) const override {
    const size_t threads = LaneFor(job) == Lane::kCaller ? 1 : ThreadsFor(job.work, bulk_);
    return kTimePerJob + kTimePerWork * job.work / static_cast<double>(threads);
  }

  Lane LaneFor(const Job& job) const override {
    if (job.work <= kCallerWork && job.bytes() <= kCallerBytes) return Lane::kCaller;
    return job.work <= kExpressWork && job.bytes() <= kExpressBytes ? Lane::kExpress : Lane::kBulk;
  }

  int bulk_lanes() const override { return 1; }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    const Lane lane = LaneFor(batch.front());
    return RunOn(lane == Lane::kCaller ? alone_ : (lane == Lane::kBulk ? bulk_ : express_), batch);
  }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    Seconds total{};
    for (int i = 0; i < repeats; ++i) {
      ASSIGN_OR_RETURN(const RunReport report, RunOn(express_, {&job, 1}));
      total += report.compute;
    }
    return total / repeats;
  }

 private:
  ThreadPool alone_{1};
  ThreadPool express_;
  ThreadPool bulk_;
};

}  // namespace

Device FindCpu() {
  const int threads = UsableCores();
  return {.backend = BackendKind::kCpu,
          .name = fmt::format("{}, {} thread{}",
                              hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()), threads,
                              threads == 1 ? "" : "s"),
          .open = [threads]() -> absl::StatusOr<std::unique_ptr<Backend>> {
            return std::make_unique<CpuBackend>(threads);
          }};
}

}  // namespace opserve
