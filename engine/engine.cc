#include "engine/engine.h"

#include <future>
#include <thread>
#include <utility>

#include "engine/batcher.h"
#include "engine/status.h"

namespace opserve {
namespace {

// Past this, sharing a launch gains nothing and delays the batch's first job.
constexpr size_t kMaxBatchBytes = size_t{16} << 20;

absl::Status CheckDeadline(const Job& job, Clock::time_point now) {
  if (now < job.deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the deadline passed before the request could run");
}

}  // namespace

// One device, its queue, and the thread that owns both.
class Engine::Worker {
 public:
  Worker(Engine& engine, const Device& device)
      : engine_(engine),
        device_(device),
        builder_([this] { GetJobsReady(); }),
        thread_([this] { Serve(); }) {}

  ~Worker() {
    unready_.Close();
    builder_.join();
    batcher_.Close();
    thread_.join();
  }

  // Call once, before anything else.
  absl::Status WaitUntilOpen() { return opened_.get_future().get(); }

  const Device& device() const { return device_; }
  bool Supports(const Job& job) const { return backend_->Supports(job); }

  // How long from now until the job would be done here.
  Seconds FinishTime(const Job& job) const {
    return std::chrono::nanoseconds(backlog_ns_) + backend_->Estimate(job);
  }

  void Add(Job job) {
    backlog_ns_ += EstimateNs(job);
    Batcher& queue = backend_->IsReadyFor(job) ? batcher_ : unready_;
    queue.Add(std::move(job));
  }

 private:
  int64_t EstimateNs(const Job& job) const {
    return std::chrono::duration_cast<std::chrono::nanoseconds>(backend_->Estimate(job)).count();
  }

  // A job that needs a new program waits here for it, and the device goes on with the others.
  void GetJobsReady() {
    for (std::vector<Job> jobs; !(jobs = unready_.Take()).empty();) {
      for (const Job& job : jobs) {
        if (Clock::now() < job.deadline) backend_->GetReadyFor(job);
      }
      for (Job& job : jobs) batcher_.Add(std::move(job));
    }
  }

  void Serve() {
    absl::StatusOr<std::unique_ptr<Backend>> backend = device_.open();
    if (backend.ok()) backend_ = backend->get();
    opened_.set_value(backend.status());
    if (!backend.ok()) return;
    while (true) {
      std::vector<Job> batch = batcher_.Take();
      if (batch.empty()) return;
      Run(std::move(batch));
    }
  }

  void Run(std::vector<Job> batch) {
    const Clock::time_point taken = Clock::now();
    std::erase_if(batch, [&](Job& job) {
      const absl::Status in_time = CheckDeadline(job, taken);
      if (!in_time.ok()) Finish(job, in_time);
      return !in_time.ok();
    });
    if (batch.empty()) return;

    const absl::StatusOr<RunReport> report = backend_->Run(batch);
    if (engine_.options_.on_batch) engine_.options_.on_batch(device_, batch.size(), report);
    for (Job& job : batch) {
      if (report.ok()) {
        Finish(job, Answer{job.TakeResults(), device_.backend, batch.size(), taken - job.submitted,
                           *report});
      } else {
        Finish(job, report.status());
      }
    }
  }

  void Finish(Job& job, absl::StatusOr<Answer> answer) {
    backlog_ns_ -= EstimateNs(job);
    engine_.Finish(job, std::move(answer));
  }

  Engine& engine_;
  const Device& device_;
  Batcher batcher_{kMaxBatchBytes};
  Batcher unready_{kMaxBatchBytes};
  Backend* backend_ = nullptr;
  std::atomic<int64_t> backlog_ns_ = 0;
  std::promise<absl::Status> opened_;
  std::thread builder_;  // The threads come last, since they use the others.
  std::thread thread_;
};

Engine::Engine(std::vector<Device> devices, EngineOptions options)
    : devices_(std::move(devices)), options_(std::move(options)) {}

Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(std::vector<Device> devices,
                                                      EngineOptions options) {
  std::unique_ptr<Engine> engine(new Engine(std::move(devices), std::move(options)));
  for (Device& device : engine->devices_) {
    auto worker = std::make_unique<Worker>(*engine, device);
    const absl::Status opened = worker->WaitUntilOpen();
    if (opened.ok()) {
      engine->workers_.push_back(std::move(worker));
      continue;
    }
    device.problem = std::string(opened.message());
    if (!engine->options_.skip_broken_gpus || device.backend == BackendKind::kCpu) {
      return Error(opened.code(), "cannot open {} device '{}': {}", NameOf(device.backend),
                   device.name, device.problem);
    }
  }
  return engine;
}

void Engine::Submit(Job job) {
  job.submitted = Clock::now();
  if (const absl::Status admitted = Admit(job); !admitted.ok()) return job.done(admitted);
  const absl::StatusOr<Worker*> worker = PrepareAndPlace(job);
  if (!worker.ok()) return Finish(job, worker.status());
  (*worker)->Add(std::move(job));
}

absl::Status Engine::Admit(const Job& job) {
  using enum absl::StatusCode;
  for (const auto& [what, bytes] :
       {std::pair{"inputs", job.input_bytes()}, std::pair{"outputs", job.output_bytes()},
        std::pair{"working data", job.chain.working_bytes()}}) {
    if (bytes > options_.max_request_bytes) {
      return Error(kResourceExhausted,
                   "the {} take {} bytes; the limit is {} (--max-request-bytes)", what, bytes,
                   options_.max_request_bytes);
    }
  }
  const size_t bytes = job.bytes();
  const size_t limit = options_.max_inflight_bytes;
  if (bytes > limit) {
    return Error(kResourceExhausted,
                 "the request takes {} bytes in all; the limit is {} (--max-inflight-bytes)", bytes,
                 limit);
  }
  RETURN_IF_ERROR(CheckDeadline(job, job.submitted));

  size_t held = inflight_bytes_;
  do {
    if (bytes > limit - held) {
      return Error(kUnavailable, "overloaded: {} of {} bytes are in flight; retry later", held,
                   limit);
    }
  } while (!inflight_bytes_.compare_exchange_weak(held, held + bytes));
  return absl::OkStatus();
}

absl::StatusOr<Engine::Worker*> Engine::PrepareAndPlace(Job& job) const {
  RETURN_IF_ERROR(job.Prepare());
  if (const double work = job.work(); work > options_.max_work) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the request is {:.3g} times the most work that one may be; send fewer or smaller "
                 "boxes, or lower max_output",
                 work / options_.max_work);
  }

  Worker* best = nullptr;
  Seconds best_time = Seconds::max();
  bool running = false;
  for (const std::unique_ptr<Worker>& worker : workers_) {
    if (job.backend && job.backend != worker->device().backend) continue;
    running = true;
    const Seconds time = worker->FinishTime(job);
    if (time < best_time && worker->Supports(job)) {
      best = worker.get();
      best_time = time;
    }
  }
  if (best != nullptr) return best;
  if (job.backend && !running) {
    return Invalid("parameter 'backend' is '{}', which this server does not run",
                   NameOf(*job.backend));
  }
  return Error(absl::StatusCode::kUnimplemented,
               "{} this request: gles-fragment runs only activations, and the other GPU back ends "
               "need each line or image to fit their buffers; cpu runs everything",
               job.backend ? fmt::format("the {} back end does not support", NameOf(*job.backend))
                           : "no running back end supports");
}

void Engine::Finish(Job& job, absl::StatusOr<Answer> answer) {
  inflight_bytes_ -= job.bytes();  // First, so that a caller's next request finds the room.
  job.done(std::move(answer));
}

}  // namespace opserve
