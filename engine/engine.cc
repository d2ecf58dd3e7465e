#include "engine/engine.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "engine/status.h"

namespace opserve {
namespace {

using enum absl::StatusCode;

// No GPU could beat this, so none is asked.
constexpr Seconds kTooQuickToMove{20e-6};

// A job that breaks devices must not go round for ever.
constexpr int kMostFaults = 8;

bool MayRunOn(const Job& job, const Station& station) {
  return !job.backend || job.backend == station.backend();
}

}  // namespace

Engine::Engine(EngineOptions options)
    : options_(std::move(options)),
      exits_{std::bind_front(&Engine::Finish, this), std::bind_front(&Engine::Retry, this)},
      budget_(options_.max_inflight_bytes) {}

// The CPU stops last, since it may get the jobs of the others.
Engine::~Engine() {
  for (Station* station : cpu_first_ | std::views::reverse) station->Stop();
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const std::vector<Device>& devices,
                                                      EngineOptions options) {
  std::unique_ptr<Engine> engine(new Engine(std::move(options)));
  for (const Device& device : devices) {
    Station& station = engine->stations_.emplace_back(device, engine->options_, engine->exits_);
    const bool cpu = device.backend == BackendKind::kCpu;
    engine->cpu_first_.insert(cpu ? engine->cpu_first_.begin() : engine->cpu_first_.end(),
                              &station);
    const absl::Status opened = station.WaitUntilOpen();
    if (!opened.ok() && (cpu || !engine->options_.skip_broken_gpus)) {
      return Error(opened.code(), "cannot open {} device '{}': {}", NameOf(device.backend),
                   device.name, std::string(opened.message()));
    }
  }
  return engine;
}

std::vector<Device> Engine::devices() const {
  std::vector<Device> devices(stations_.size());
  std::ranges::transform(stations_, devices.begin(), &Station::Describe);
  return devices;
}

bool Engine::HasDeviceUp() const { return std::ranges::any_of(stations_, &Station::up); }

bool Engine::HasHardwareGpuUp() const {
  return std::ranges::any_of(
      stations_, [](const Station& station) { return station.hardware() && station.up(); });
}

absl::Status Engine::CheckRoomFor(const Chain& chain) const {
  RETURN_IF_ERROR(CheckLimits(chain));
  return budget_.CheckRoom(chain.bytes());
}

void Engine::Submit(Job job) {
  job.submitted = Clock::now();
  absl::Status status = CheckLimits(job.chain);
  if (status.ok()) status = job.CheckWanted(job.submitted);
  if (status.ok()) status = budget_.Take(job.bytes());
  if (!status.ok()) return job.done(status);
  status = Prepare(job);
  if (status.ok()) status = Place(job);
  if (!status.ok()) Finish(job, status);
}

absl::Status Engine::CheckLimits(const Chain& chain) const {
  for (const auto& [what, bytes] :
       {std::pair{"inputs", chain.input_bytes()}, std::pair{"outputs", chain.output_bytes()},
        std::pair{"working data", chain.working_bytes()}}) {
    if (bytes > options_.max_request_bytes) {
      return Error(kResourceExhausted,
                   "the {} take {} bytes; the limit is {} (--max-request-bytes)", what, bytes,
                   options_.max_request_bytes);
    }
  }
  if (chain.bytes() <= budget_.limit()) return absl::OkStatus();
  return Error(kResourceExhausted,
               "the request takes {} bytes in all; the limit is {} (--max-inflight-bytes)",
               chain.bytes(), budget_.limit());
}

absl::Status Engine::Prepare(Job& job) const {
  RETURN_IF_ERROR(job.Prepare());
  if (job.work <= options_.max_work) return absl::OkStatus();
  return Error(kResourceExhausted,
               "the request is {:.3g} times the most work that one may be; send fewer or smaller "
               "boxes, or lower max_output",
               job.work / options_.max_work);
}

absl::Status Engine::Place(Job& job) {
  while (true) {  // Again only if the best device has just gone down.
    Station* best = nullptr;
    Seconds best_time = Seconds::max();
    size_t asked = 0;
    for (; asked < cpu_first_.size() && best_time > kTooQuickToMove; ++asked) {
      if (!MayRunOn(job, *cpu_first_[asked])) continue;
      const std::optional<Seconds> time = cpu_first_[asked]->FinishTime(job, best_time);
      if (time && *time < best_time)
        std::tie(best, best_time) = std::pair(cpu_first_[asked], *time);
    }
    if (best == nullptr) return WhyNowhere(job);
    for (Station* station : std::span(cpu_first_).first(asked)) {
      if (station != best && MayRunOn(job, *station)) station->PassOver(job);
    }
    if (best->Add(job)) return absl::OkStatus();
  }
}

absl::Status Engine::WhyNowhere(const Job& job) const {
  bool running = false;
  for (const Station& station : stations_) {
    if (!MayRunOn(job, station)) continue;
    running = true;
    if (station.up()) continue;
    return Error(kUnavailable, "the {} device '{}' is down; retry later", NameOf(station.backend()),
                 station.Describe().name);
  }
  if (job.backend && !running) {
    return Invalid("parameter 'backend' is '{}', which this server does not run",
                   NameOf(*job.backend));
  }
  return Error(kUnimplemented,
               "{} this request: gles-fragment runs only activations, and the other GPU back ends "
               "need each line or image to fit their buffers; cpu runs everything",
               job.backend ? fmt::format("the {} back end does not support", NameOf(*job.backend))
                           : "no running back end supports");
}

void Engine::Retry(Job& job, const absl::Status& fault) {
  if (++job.faults < kMostFaults && job.AllocateOutputs().ok() && Place(job).ok()) return;
  Finish(job, absl::UnavailableError(fault.message()));
}

// The room goes back first, so that a caller's next request finds it.
void Engine::Finish(Job& job, absl::StatusOr<Answer> answer) {
  if (answer.ok() && job.answer_share != nullptr) {
    job.answer_share->Resize(job.output_bytes(), /*taken=*/job.bytes());
  } else {
    budget_.GiveBack(job.bytes());
  }
  job.done(std::move(answer));
}

}  // namespace opserve
