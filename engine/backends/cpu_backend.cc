#include "engine/backends/cpu_backend.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <variant>
#include <vector>

#include "engine/backends/thread_pool.h"
#include "engine/resources.h"
#include "kernels/cpu/kernels.h"

namespace opserve {
namespace {

namespace cpu = kernels::cpu;

constexpr Seconds kTimePerWork{0.25e-9};

// About 30 microseconds. Less is not worth waking a thread for.
constexpr double kWorkPerTask = 1 << 17;

// More tasks than threads even out late starts and uneven units.
constexpr size_t kTasksPerThread = 4;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}

  bool Supports(const Job& /*job*/) const override { return true; }

  Seconds Estimate(const Job& job) const override {
    const double work = job.stage.work();
    return kTimePerWork * work / static_cast<double>(Shares(work, pool_.threads()));
  }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    const Clock::time_point start = Clock::now();
    tasks_.clear();
    double work = 0;
    for (const Job& job : batch) {
      if (job.stage.y_bytes() == 0) continue;
      AddTasks(job);
      work += job.stage.work();
    }

    const size_t shares = std::min(Shares(work, pool_.threads() * kTasksPerThread), tasks_.size());
    pool_.ForEach(shares, [&](size_t share) {
      for (size_t i = share; i < tasks_.size(); i += shares) RunTask(tasks_[i]);
    });
    return RunReport{.compute = Clock::now() - start, .launches = 1};
  }

  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    Seconds total{};
    for (int i = 0; i < repeats; ++i) total += Run({&job, 1})->compute;
    return total / repeats;
  }

 private:
  struct Task {
    const Job* job;
    cpu::Units units;
  };

  // Into how many shares, of at most `limit`, it pays to cut `work`.
  size_t Shares(double work, size_t limit) const {
    if (pool_.threads() == 1) return 1;
    return static_cast<size_t>(std::clamp(work / kWorkPerTask, 1.0, static_cast<double>(limit)));
  }

  void AddTasks(const Job& job) {
    const int64_t units =
        std::visit([](const auto& op) { return cpu::CountUnits(op); }, job.stage.operation);
    const int64_t count = std::min(
        units, static_cast<int64_t>(Shares(job.stage.work(), pool_.threads() * kTasksPerThread)));
    for (int64_t i = 0; i < count; ++i) {
      tasks_.push_back({&job, {units * i / count, units * (i + 1) / count}});
    }
  }

  static void RunTask(const Task& task) {
    const Job& job = *task.job;
    const cpu::Operands operands = {{job.stage.x, job.inputs[0].bytes().data()},
                                    {job.stage.y, job.outputs[0].bytes().data()}};
    std::visit([&](const auto& op) { cpu::Run(op, operands, task.units); }, job.stage.operation);
  }

  ThreadPool pool_;
  std::vector<Task> tasks_;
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
