// opserved: opens the devices, and serves until SIGTERM or SIGINT.
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <google/protobuf/stubs/common.h>
#include <sys/resource.h>
#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

#include <csignal>
#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "engine/block_pool.h"
#include "engine/devices.h"
#include "engine/engine.h"
#include "engine/resources.h"
#include "engine/status.h"
#include "server/flags.h"
#include "server/heap.h"
#include "server/http_server.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/pipelines.h"
#include "server/rpc_server.h"
#include "server/upkeep.h"
#include "server/warm_up.h"

namespace opserve {
namespace {

using enum Severity;

void TuneProcess(const Flags& flags) {
  KeepFreedMemory(flags.max_inflight_bytes);
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  std::signal(SIGPIPE, SIG_IGN);
  // Each connection and each shared-memory region is a file.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// Callers could make these libraries write any number of lines, in formats of their own.
void SilenceLibraries() {
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
#if GOOGLE_PROTOBUF_VERSION < 4022000  // Later ones log through Abseil, which gRPC then silences.
  google::protobuf::SetLogHandler(nullptr);
#endif
}

// Threads inherit the mask, so this must come before any other starts.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::string Describe(const Device& device) {
  if (!device.problem.empty()) {
    return fmt::format("{}: {} (unusable: {})", NameOf(device.backend), device.name,
                       device.problem);
  }
  const std::string kind = device.hardware ? fmt::format("hardware GPU {}", device.number)
                           : device.backend == BackendKind::kCpu ? "software, on the CPU"
                                                                 : "software driver, not a GPU";
  return fmt::format("{}: {} ({})", NameOf(device.backend), device.name, kind);
}

void LogDeviceChange(const Device& device) {
  const bool up = device.problem.empty();
  Log(up ? kInfo : kError, up ? "A device is back in service" : "A device is down",
      {{"backend", std::string(NameOf(device.backend))},
       {"device", device.name},
       {"error", device.problem}});
}

absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const Flags& flags, Metrics& metrics) {
  const auto on_batch = [&metrics](const Device& device, size_t jobs,
                                   const absl::StatusOr<RunReport>& report) {
    if (report.ok()) metrics.RecordBatch(device.backend, jobs, *report);
  };
  BlockPool::Shared().SetLimit(flags.max_inflight_bytes / 2);
  ASSIGN_OR_RETURN(std::vector<Device> devices, ChooseDevices(flags.backends));
  ASSIGN_OR_RETURN(devices, KeepGpus(std::move(devices), flags.gpus));
  ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine,
                   Engine::Start(devices, {.max_request_bytes = flags.max_request_bytes,
                                           .max_inflight_bytes = flags.max_inflight_bytes,
                                           .max_batch_jobs = flags.max_batch_requests,
                                           .skip_broken_gpus = flags.backends.empty(),
                                           .device_timeout = flags.device_timeout,
                                           .on_batch = on_batch,
                                           .on_device_change = LogDeviceChange}));

  for (const Device& device : engine->devices()) {
    if (device.problem.empty()) Log(kInfo, "Running on " + Describe(device));
  }
  const bool has_gpu = engine->HasHardwareGpuUp();
  constexpr const char* kNoGpu = "No hardware GPU is in use; --list-devices shows what was found";
  if (!has_gpu && flags.require_gpu) {
    return Error(absl::StatusCode::kFailedPrecondition, "--require-gpu: {}", kNoGpu);
  }
  if (!has_gpu) Log(kInfo, kNoGpu);
  return engine;
}

// Only a device's fault is an error: a request may supply what the samples lack, or run elsewhere.
absl::Status Compile(const Pipeline& pipeline, Engine& engine) {
  const std::string subject = fmt::format("{}: pipeline '{}'", pipeline.place, pipeline.name);
  const absl::StatusOr<std::vector<Job>> samples = MakeSampleJobs(pipeline.model);
  if (!samples.ok()) {
    Log(kWarning, fmt::format("{} takes no sample input, so it is not compiled ahead: {}", subject,
                              std::string(samples.status().message())));
    return absl::OkStatus();
  }
  std::set<BackendKind> backends;
  for (const Device& device : engine.devices()) {
    if (device.problem.empty() && device.backend != BackendKind::kCpu) {
      backends.insert(device.backend);
    }
  }
  for (const BackendKind backend : backends) {
    const absl::Status status = WarmUp(engine, backend, *samples);
    const std::string cause(status.message());
    if (status.ok()) {
      Log(kInfo, fmt::format("{} is compiled on {}", subject, NameOf(backend)));
    } else if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
      Log(kWarning, fmt::format("{} is not compiled on {}: {}", subject, NameOf(backend), cause));
    } else {
      return Error(status.code(), "{} fails on {}: {}", subject, NameOf(backend), cause);
    }
  }
  return absl::OkStatus();
}

// The connections close with the process, and no sooner. A caller who finds them closed may retry
// elsewhere, and a job that still ran here would write over that result in shared memory.
[[noreturn]] void ExitWithWorkLeft() {
  Log(kWarning, "Stopped, with work left after the grace period");
  std::_Exit(EXIT_SUCCESS);
}

// A driver that hangs must not hold up a stop.
void ExitAfter(Seconds time) {
  std::thread([time] {
    std::this_thread::sleep_for(time);
    ExitWithWorkLeft();
  }).detach();
}

absl::Status Serve(const Flags& flags) {
  const sigset_t stop_signals = BlockStopSignals();
  TuneProcess(flags);
  SilenceLibraries();
  Log(kInfo, fmt::format("Starting opserved {}", OPSERVE_VERSION));

  std::vector<Pipeline> pipelines;
  if (flags.pipelines_path) {
    ASSIGN_OR_RETURN(pipelines, ReadPipelines(*flags.pipelines_path));
    Log(kInfo, fmt::format("Pipelines in {}: {}", *flags.pipelines_path, pipelines.size()));
  }
  Secrets secrets(flags);
  RETURN_IF_ERROR(secrets.Load());
  Metrics metrics;
  for (const Pipeline& pipeline : pipelines) metrics.ForName(pipeline.name);  // From 0.
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, StartEngine(flags, metrics));
  SharedMemory shared_memory(
      {.allowed = flags.allow_shared_memory, .max_bytes = UsableMemoryBytes() / 2});
  Service service{*engine, metrics, shared_memory, pipelines, flags.require_gpu};
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> http,
                   HttpServer::Start(*flags.metrics_listen, service));
  for (const Pipeline& pipeline : pipelines) RETURN_IF_ERROR(Compile(pipeline, *engine));
  ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> rpc, RpcServer::Start(flags, service, secrets));

  Log(kInfo, fmt::format("Limits: {} bytes for a request, {} bytes in flight",
                         flags.max_request_bytes, flags.max_inflight_bytes));
  for (const std::string& address : rpc->addresses())
    Log(kInfo, fmt::format("Serving gRPC on {}", address));
  Log(kInfo, fmt::format("Serving metrics on {}", http->address()));
  Log(kInfo, "Ready");

  Upkeep upkeep(flags, *rpc, secrets);
  const timespec interval = {.tv_nsec = std::chrono::nanoseconds(Upkeep::kInterval).count()};
  int signal = 0;
  while ((signal = sigtimedwait(&stop_signals, nullptr, &interval)) < 0) upkeep.Run();
  Log(kInfo, fmt::format("Stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM"));
  ExitAfter(flags.grace_period + Seconds{3});
  if (!rpc->Drain(flags.grace_period)) ExitWithWorkLeft();
  return absl::OkStatus();
}

int Run(const Flags& flags) {
  if (flags.list_devices) {
    for (const Device& device : FindAllDevices()) fmt::print("{}\n", Describe(device));
    return EXIT_SUCCESS;
  }
  StartLog(flags.log_format);
  if (const absl::Status status = Serve(flags); !status.ok()) {
    Log(kError, std::string(status.message()));
    return EXIT_FAILURE;
  }
  Log(kInfo, "Stopped");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const std::variant<opserve::Flags, int> parsed = opserve::ParseFlags(argc, argv);
  const auto* flags = std::get_if<opserve::Flags>(&parsed);
  return flags != nullptr ? opserve::Run(*flags) : *std::get_if<int>(&parsed);
}
