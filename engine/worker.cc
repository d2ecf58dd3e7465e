#include "engine/worker.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/status.h"

namespace opserve {
namespace {

// Past this, sharing a launch gains nothing and delays the batch's first job.
constexpr size_t kMaxBatchBytes = size_t{16} << 20;

// Waking a lane's thread, and then the caller's.
constexpr Seconds kHandOverTime{100e-6};
constexpr Seconds kBuildTime{0.5};

// A shorter job stays where it is in any case.
constexpr Seconds kLeastMeasuredTime{5e-6};

// How many times its estimate a batch may take, besides the device's timeout.
constexpr double kPatience = 10;

}  // namespace

Worker::Worker(const Device& device, const EngineOptions& options, const Exits& exits,
               std::function<void(const absl::Status&)> on_fault)
    : device_(device),
      options_(options),
      exits_(exits),
      on_fault_(std::move(on_fault)),
      express_{Batcher(kMaxBatchBytes, options.max_batch_jobs)},
      bulk_{Batcher(kMaxBatchBytes, options.max_batch_jobs)},
      unbuilt_{Batcher(kMaxBatchBytes)} {
  Runner& owner = runners_.emplace_back();
  owner.thread = std::thread(&Worker::OpenAndServe, this, std::ref(owner));
}

Worker::~Worker() {
  for (Runner& runner : runners_) runner.thread.join();
}

absl::Status Worker::WaitUntilOpen() {
  std::future<absl::Status> opened = opened_.get_future();
  if (opened.wait_for(kPatience * options_.device_timeout) == std::future_status::timeout) {
    runners_.front().abandoned = true;
    express_.batcher.Close();
    return absl::UnavailableError("the driver did not open the device in time");
  }
  if (absl::Status status = opened.get(); !status.ok()) {
    runners_.front().ended = true;
    return status;
  }
  Runner& builder = runners_.emplace_back();
  builder.thread = std::thread(&Worker::Build, this, std::ref(builder));
  for (int i = 0; i < backend_->bulk_lanes(); ++i) {
    Runner& runner = runners_.emplace_back();
    runner.thread = std::thread(&Worker::Serve, this, std::ref(runner), std::ref(bulk_));
  }
  return absl::OkStatus();
}

std::optional<Seconds> Worker::FinishTime(const Job& job, Seconds to_beat) {
  const Lane lane = backend_->LaneFor(job);
  Seconds time = Expect(job);
  if (lane != Lane::kCaller) {
    const int threads = lane == Lane::kBulk ? backend_->bulk_lanes() : 1;
    time += kHandOverTime + Seconds(QueueFor(job).backlog_seconds / threads);
  }
  if (time >= to_beat) return time;
  if (!backend_->Supports(job)) return std::nullopt;
  if (to_beat == Seconds::max() || backend_->IsReadyFor(job)) return time;
  if (time + kBuildTime >= to_beat) BuildAhead(job);
  return time + kBuildTime;
}

void Worker::Add(Job job) {
  if (backend_->LaneFor(job) == Lane::kCaller) {
    const absl::StatusOr<RunReport> report = backend_->Run({&job, 1});
    return Conclude({&job, 1}, job.submitted, report.ok() ? report->compute : Seconds{}, report);
  }
  job.expected = Expect(job);
  Enqueue(backend_->IsReadyFor(job) ? QueueFor(job) : unbuilt_, job);
}

Worker::Queue& Worker::QueueFor(const Job& job) {
  return backend_->LaneFor(job) == Lane::kBulk ? bulk_ : express_;
}

Seconds Worker::Expect(const Job& job) const {
  const Seconds estimate = backend_->Estimate(job);
  return estimate > kLeastMeasuredTime ? estimate * calibration_.Factor(job) : estimate;
}

void Worker::Enqueue(Queue& queue, Job& job) {
  queue.backlog_seconds += job.expected.count();
  if (!queue.batcher.Add(job)) Retry(job);
}

// The job goes elsewhere, but its like should not have to. A job with no `done` is only built for.
void Worker::BuildAhead(const Job& job) {
  if (building_ahead_.exchange(true)) return;
  Job sample = {.chain = job.chain, .stages = job.stages, .submitted = job.submitted};
  std::ignore = unbuilt_.batcher.Add(sample);
}

void Worker::OpenAndServe(Runner& runner) {
  closed_.set_value_at_thread_exit();
  const auto open = device_.open;  // A driver that hangs may outlast the device.
  const absl::StatusOr<std::unique_ptr<Backend>> backend = open();
  if (backend.ok()) backend_ = backend->get();
  opened_.set_value(backend.status());
  if (backend.ok() && !runner.abandoned) Serve(runner, express_);
  runner.ended = true;
  may_destroy_.get_future().wait();
}

void Worker::Serve(Runner& runner, Queue& queue) {
  while (true) {
    if (&queue == &express_ && !queue.batcher.WaitFor(options_.idle_time) &&
        !Watch(runner, {}, options_.device_timeout, [this] { backend_->Rest(); })) {
      break;
    }
    std::optional<std::vector<Job>> batch = Take(queue);
    if (!batch) break;
    if (batch->empty()) continue;

    Seconds expected{};
    for (const Job& job : *batch) expected += job.expected;
    const Clock::time_point taken = Clock::now();
    absl::StatusOr<RunReport> report;
    if (!Watch(runner, *batch, options_.device_timeout + kPatience * expected,
               [&] { report = backend_->Run(*batch); })) {
      break;
    }
    queue.backlog_seconds -= expected.count();
    Conclude(*batch, taken, Clock::now() - taken, report);
  }
  runner.ended = true;
}

// A job that needs a new program waits here for it, and the device goes on with the others.
void Worker::Build(Runner& runner) {
  while (std::optional<std::vector<Job>> jobs = Take(unbuilt_)) {
    if (!Watch(runner, *jobs, kPatience * options_.device_timeout, [&] {
          for (const Job& job : *jobs) backend_->GetReadyFor(job);
        })) {
      break;
    }
    building_ahead_ = false;
    for (Job& job : *jobs) {
      if (job.done) Enqueue(QueueFor(job), job);
    }
  }
  express_.batcher.Close();
  bulk_.batcher.Close();
  runner.ended = true;
}

std::optional<std::vector<Job>> Worker::Take(Queue& queue) {
  std::vector<Job> batch = queue.batcher.Take();
  if (batch.empty()) return std::nullopt;
  const Clock::time_point now = Clock::now();
  std::erase_if(batch, [&](Job& job) {
    const absl::Status wanted = job.CheckWanted(now);
    if (wanted.ok() && !failed_) return false;
    queue.backlog_seconds -= job.expected.count();
    wanted.ok() ? Retry(job) : exits_.finish(job, wanted);
    return true;
  });
  return batch;
}

bool Worker::Watch(Runner& runner, std::span<const Job> jobs, Seconds limit,
                   const std::function<void()>& work) {
  // The CPU's work is bounded, and a slow one has nowhere to turn.
  if (device_.backend != BackendKind::kCpu) {
    const std::lock_guard lock(runner.mutex);
    runner.jobs = jobs;
    runner.overdue = Clock::now() + std::chrono::duration_cast<Clock::duration>(limit);
  }
  work();
  const std::lock_guard lock(runner.mutex);
  runner.overdue = Clock::time_point::max();
  return !runner.abandoned;
}

void Worker::Conclude(std::span<Job> batch, Clock::time_point taken, Seconds took,
                      const absl::StatusOr<RunReport>& report) {
  if (options_.on_batch) options_.on_batch(device_, batch.size(), report);
  if (report.ok()) {
    Seconds estimate{};
    for (const Job& job : batch) estimate += backend_->Estimate(job);
    if (estimate > kLeastMeasuredTime) calibration_.Observe(batch.front(), took / estimate);
  } else if (device_.backend != BackendKind::kCpu) {
    Fail(report.status());
  }
  for (Job& job : batch) {
    if (report.ok()) {
      exits_.finish(job, Answer{job.TakeResults(), device_.backend, batch.size(),
                                taken - job.submitted, *report});
    } else if (job.in_place()) {
      exits_.finish(job,
                    Error(absl::StatusCode::kUnavailable, "{}; the input may be partly overwritten",
                          std::string(report.status().message())));
    } else {
      failed_ ? Retry(job) : exits_.finish(job, report.status());
    }
  }
}

void Worker::Fail(const absl::Status& fault) {
  std::call_once(first_fault_, [&] {
    fault_ = fault;
    on_fault_(fault);
    failed_ = true;
  });
}

void Worker::Retry(Job& job) {
  if (job.done) exits_.retry(job, fault_);
}

void Worker::AbandonOverdue() {
  for (Runner& runner : runners_) {
    std::vector<Job> copies;
    {
      const std::lock_guard lock(runner.mutex);
      if (runner.abandoned || Clock::now() < runner.overdue) continue;
      copies.assign(runner.jobs.begin(), runner.jobs.end());
      runner.abandoned = true;
    }
    Fail(absl::UnavailableError("the driver did not answer in time"));
    for (Job& job : copies) {
      // The device may yet write to the outputs, so the job needs new ones.
      if (std::ranges::any_of(job.outputs, &Tensor::shared)) {
        exits_.finish(job, absl::UnavailableError("the driver did not answer in time, and may "
                                                  "still write to the output in shared memory"));
      } else {
        job.outputs.clear();
        Retry(job);
      }
    }
  }
}

void Worker::Close() {
  unbuilt_.batcher.Close();  // The builder closes the others, once it has passed its jobs on.
  if (!failed_) return;
  for (Queue* queue : {&unbuilt_, &express_, &bulk_}) {
    queue->batcher.Close();
    while (Take(*queue)) continue;
  }
}

bool Worker::Settled() const {
  return std::ranges::all_of(runners_,
                             [](const Runner& runner) { return runner.ended || runner.abandoned; });
}

bool Worker::Retire() {
  if (!std::ranges::all_of(runners_, [](const Runner& runner) { return runner.ended.load(); })) {
    return false;
  }
  if (!retired_.valid()) {
    retired_ = closed_.get_future();
    may_destroy_.set_value();
    retired_.wait_for(options_.device_timeout);
  }
  return retired_.wait_for(Seconds{0}) == std::future_status::ready;
}

}  // namespace opserve
