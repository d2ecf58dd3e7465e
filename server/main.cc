// opserved: opens the devices, and serves until SIGTERM or SIGINT.
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/devices.h"
#include "engine/engine.h"
#include "engine/status.h"
#include "server/flags.h"
#include "server/http_server.h"
#include "server/metrics.h"
#include "server/pipelines.h"
#include "server/rpc_server.h"
#include "server/warm_up.h"

namespace opserve {
namespace {

void TuneProcess() {
  // By default glibc gives each large block back to the kernel, and the next tensor then pays for
  // a fault on every page. 32 MiB is the highest threshold that it takes.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  // Debian builds Abseil with this on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  std::signal(SIGPIPE, SIG_IGN);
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
  const char* kind = device.hardware                       ? "hardware GPU"
                     : device.backend == BackendKind::kCpu ? "software, on the CPU"
                                                           : "software driver, not a GPU";
  return fmt::format("{}: {} ({})", NameOf(device.backend), device.name, kind);
}

absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const Flags& flags, Metrics& metrics) {
  const auto on_batch = [&metrics](const Device& device, size_t jobs,
                                   const absl::StatusOr<RunReport>& report) {
    if (report.ok()) return metrics.RecordBatch(device.backend, jobs, *report);
    spdlog::error("A batch of {} failed on {}: {}", jobs, Describe(device),
                  report.status().ToString());
  };
  ASSIGN_OR_RETURN(std::vector<Device> devices, ChooseDevices(flags.backends));
  ASSIGN_OR_RETURN(
      std::unique_ptr<Engine> engine,
      Engine::Start(std::move(devices), {.max_request_bytes = flags.max_request_bytes,
                                         .max_inflight_bytes = flags.max_inflight_bytes,
                                         .skip_broken_gpus = flags.backends.empty(),
                                         .on_batch = on_batch}));

  bool has_gpu = false;
  for (const Device& device : engine->devices()) {
    if (device.problem.empty()) {
      spdlog::info("Running on {}", Describe(device));
      has_gpu |= device.hardware;
    } else {
      spdlog::warn("Left out {}", Describe(device));
    }
  }
  constexpr const char* kNoGpu = "No hardware GPU is in use; --list-devices shows what was found";
  if (!has_gpu && flags.require_gpu) {
    return Error(absl::StatusCode::kFailedPrecondition, "--require-gpu: {}", kNoGpu);
  }
  if (!has_gpu) spdlog::info(kNoGpu);
  return engine;
}

// Only a device's fault is an error: a request may supply what the samples lack, or run elsewhere.
absl::Status Compile(const Pipeline& pipeline, Engine& engine) {
  const std::string subject = fmt::format("{}: pipeline '{}'", pipeline.place, pipeline.name);
  const absl::StatusOr<std::vector<Job>> samples = MakeSampleJobs(pipeline.model);
  if (!samples.ok()) {
    spdlog::warn("{} takes no sample input, so it is not compiled ahead: {}", subject,
                 std::string(samples.status().message()));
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
      spdlog::info("{} is compiled on {}", subject, NameOf(backend));
    } else if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
      spdlog::warn("{} is not compiled on {}: {}", subject, NameOf(backend), cause);
    } else {
      return Error(status.code(), "{} fails on {}: {}", subject, NameOf(backend), cause);
    }
  }
  return absl::OkStatus();
}

absl::Status Serve(const Flags& flags) {
  const sigset_t stop_signals = BlockStopSignals();
  TuneProcess();
  spdlog::info("Starting opserved {}", OPSERVE_VERSION);

  std::vector<Pipeline> pipelines;
  if (flags.pipelines_path) {
    ASSIGN_OR_RETURN(pipelines, ReadPipelines(*flags.pipelines_path));
    spdlog::info("Pipelines in {}: {}", *flags.pipelines_path, pipelines.size());
  }
  Metrics metrics;
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, StartEngine(flags, metrics));
  Service service{*engine, metrics, pipelines};
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> http,
                   HttpServer::Start(*flags.metrics_listen, service));
  for (const Pipeline& pipeline : pipelines) RETURN_IF_ERROR(Compile(pipeline, *engine));
  ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> rpc,
                   RpcServer::Start(flags.listen, flags.max_request_bytes, service));

  spdlog::info("Limits: {} bytes for a request, {} bytes in flight", flags.max_request_bytes,
               flags.max_inflight_bytes);
  for (const std::string& address : rpc->addresses()) spdlog::info("Serving gRPC on {}", address);
  spdlog::info("Serving metrics on {}", http->address());
  spdlog::info("Ready");

  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("Stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
  return absl::OkStatus();
}

int Run(const Flags& flags) {
  if (flags.list_devices) {
    for (const Device& device : FindAllDevices()) fmt::print("{}\n", Describe(device));
    return EXIT_SUCCESS;
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt("opserved"));
  spdlog::set_pattern("[%Y-%m-%d %T.%e] [%^%l%$] %v");
  if (const absl::Status status = Serve(flags); !status.ok()) {
    spdlog::error("{}", std::string(status.message()));
    return EXIT_FAILURE;
  }
  spdlog::info("Stopped");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace opserve

int main(int argc, char** argv) {
  const std::variant<opserve::Flags, int> parsed = opserve::ParseFlags(argc, argv);
  const auto* flags = std::get_if<opserve::Flags>(&parsed);
  return flags != nullptr ? opserve::Run(*flags) : *std::get_if<int>(&parsed);
}
