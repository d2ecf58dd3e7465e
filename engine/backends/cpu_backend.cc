#include "engine/backends/cpu_backend.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/backends/thread_pool.h"
#include "engine/resources.h"
#include "engine/status.h"
#include "kernels/cpu/kernels.h"

namespace opserve {
namespace {

namespace cpu = kernels::cpu;

constexpr Seconds kTimePerWork{0.25e-9};

// About 10 microseconds. Less is not worth calling a thread for.
constexpr double kWorkPerThread = 1 << 16;

// More tasks than threads even out late starts and uneven units.
constexpr size_t kTasksPerThread = 4;

// A job is admitted with one thread's scratch. All the other threads together may hold this much.
constexpr size_t kHelpersScratchBytes = size_t{1} << 30;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}

  bool Supports(const Job& /*job*/) const override { return true; }

  Seconds Estimate(const Job& job) const override {
    const double work = job.work();
    return kTimePerWork * work / static_cast<double>(ThreadsFor(work));
  }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    const Clock::time_point start = Clock::now();
    RunReport report;
    std::vector<Tensor> between;  // What stages pass on.
    std::vector<const std::byte*> next_x(batch.size());
    for (size_t index = 0; index < batch.front().stages.size(); ++index) {
      tasks_.clear();
      work_ = 0;
      scratch_bytes_ = 1;
      for (size_t i = 0; i < batch.size(); ++i) {
        const kernels::Stage& stage = batch[i].stages[index];
        kernels::Buffers buffers = batch[i].BuffersOf(index);
        if (index > 0) buffers.x = next_x[i];
        if (index + 1 < batch[i].stages.size()) {
          ASSIGN_OR_RETURN(Tensor y, AllocateBytes(stage.y_bytes()));
          next_x[i] = buffers.y = between.emplace_back(std::move(y)).bytes().data();
        }
        if (!stage.empty()) AddTasks(stage, buffers);
      }
      RunTasks();
      ++report.launches;
    }
    report.compute = Clock::now() - start;
    return report;
  }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    Seconds total{};
    for (int i = 0; i < repeats; ++i) {
      ASSIGN_OR_RETURN(const RunReport report, Run({&job, 1}));
      total += report.compute;
    }
    return total / repeats;
  }

 private:
  struct Task {
    const kernels::Stage* stage;
    kernels::Buffers buffers;
    cpu::Units units;
  };

  size_t ThreadsFor(double work) const {
    const auto most = static_cast<double>(pool_.threads());
    return static_cast<size_t>(std::clamp(work / kWorkPerThread, 1.0, most));
  }

  // Into how many shares it pays to cut `work`.
  size_t Shares(double work) const {
    const size_t threads = ThreadsFor(work);
    return threads == 1 ? 1 : threads * kTasksPerThread;
  }

  void AddTasks(const kernels::Stage& stage, const kernels::Buffers& buffers) {
    const int64_t units = cpu::CountUnits(stage);
    const double work = stage.work();
    const int64_t count = std::min(units, static_cast<int64_t>(Shares(work)));
    for (int64_t i = 0; i < count; ++i) {
      tasks_.push_back({&stage, buffers, {units * i / count, units * (i + 1) / count}});
    }
    work_ += work;
    scratch_bytes_ = std::max(scratch_bytes_, cpu::ScratchBytes(stage));
  }

  void RunTasks() {
    const size_t shares = std::min(Shares(work_), tasks_.size());
    const auto run = [&](size_t share) {
      for (size_t i = share; i < tasks_.size(); i += shares) {
        cpu::Run(*tasks_[i].stage, tasks_[i].buffers, tasks_[i].units);
      }
    };
    pool_.ForEach(shares, run,
                  std::min(ThreadsFor(work_), 1 + kHelpersScratchBytes / scratch_bytes_));
  }

  ThreadPool pool_;
  std::vector<Task> tasks_;
  double work_ = 0;           // Of those tasks.
  size_t scratch_bytes_ = 1;  // The most that one of them holds, and never 0.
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
