#include <absl/strings/numbers.h>
#include <absl/synchronization/mutex.h>
#include <fmt/core.h>
#include <malloc.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>
#include <thread>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "opserve/client.h"

namespace opserve::cli {
namespace {

constexpr const char* kProgram = "opserve";
constexpr int kUsageError = 2;
constexpr const char* kExamples = R"(Examples:
  opserve call 'softmax | top_k(k=5)' x=logits.npy
  opserve call sigmoid 'x=[-1, 0, 1]' --json
  opserve call softmax 'x:UINT8=[0, 10, 20]' -p x_scale=0.1
  opserve call 'roi_pool(pooled_h=7, pooled_w=7)' x=map.npy rois=boxes.npy -o y=pooled.npy
  opserve bench softmax --shape 1,1000 --concurrency 64)";

// Enough to get past a moment's overload, and still say at once that a server is not there.
constexpr absl::Duration kRetryFor = absl::Milliseconds(250);

// CLI::Range lets NaN through.
CLI::Validator Between(double least, double most) {
  return {[=](const std::string& text) {
            double value = 0;
            return absl::SimpleAtod(text, &value) && value >= least && value <= most
                       ? ""
                       : fmt::format("expected a number from {} to {}, not {}", least, most, text);
          },
          ""};
}

// An empty name, as from a variable that is not set, would turn a protection off.
void AddFile(CLI::App& app, const std::string& flag, std::string& path, const std::string& help) {
  app.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& text) {
    return std::string(text.empty() ? "expected a file's name" : "");
  });
}

void AddSecurity(CLI::App& app, ClientOptions& options) {
  app.add_flag("--tls", options.tls, "Use TLS, and trust the system's root certificates");
  AddFile(app, "--tls-ca", options.tls_ca_file, "Use TLS, and trust these certificates");
  AddFile(app, "--tls-cert", options.tls_cert_file, "This client's certificate, for mutual TLS");
  AddFile(app, "--tls-key", options.tls_key_file, "That certificate's private key");
  AddFile(app, "--token-file", options.token_file, "Send the bearer token that this file holds");
}

// Gives the option for the inputs.
CLI::Option* AddRequest(CLI::App& command, RequestArguments& arguments) {
  command.add_option("model", arguments.model, "The computation, such as 'softmax | top_k(k=5)'")
      ->required();
  command.add_option("-p,--parameter", arguments.parameters, "Give an attribute")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command.add_option("--backend", arguments.backend, "Run on this back end, such as cpu or opencl");
  command.add_option("--priority", arguments.priority, "1 is the most urgent");
  return command.add_option(
      "inputs", arguments.inputs,
      "NAME=FILE.npy, NAME=FILE.npz[:MEMBER] or NAME=JSON; NAME:TYPE= converts the values to TYPE");
}

CLI::App* AddCall(CLI::App& app, CallArguments& arguments) {
  CLI::App* call = app.add_subcommand("call", "Run an operator, a chain or a pipeline");
  AddRequest(*call, arguments.request)->required();
  call->add_option("-o,--output", arguments.outputs, "Save an output; - is standard output")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  call->add_flag("--json", arguments.json, "Print every element, as JSON");
  return call;
}

CLI::App* AddBench(CLI::App& app, BenchArguments& arguments) {
  CLI::App* bench = app.add_subcommand("bench", "Measure throughput and latency under load");
  LoadPlan& plan = arguments.plan;
  AddRequest(*bench, arguments.request);
  bench->add_option("--shape", arguments.shapes, "Of a random x; several are used in turn")
      ->type_name("1,1000")
      ->allow_extra_args(false);
  bench->add_option("--dtype", arguments.type, "Of a random x")->type_name("FP32");
  CLI::Option* concurrency =
      bench->add_option("--concurrency", plan.concurrency, "Requests to keep in flight")
          ->check(Between(1, 1e6))
          ->capture_default_str();
  bench->add_option("--rate", plan.rate, "Requests to send each second")
      ->check(Between(1e-3, 1e9))
      ->excludes(concurrency);
  bench->add_option("--duration", plan.seconds, "Seconds to measure for")
      ->check(Between(1e-3, 1e8))
      ->capture_default_str();
  bench->add_option("--warmup", plan.warmup_seconds, "Seconds of load before those")
      ->check(Between(0, 1e8))
      ->capture_default_str();
  bench->add_flag("--stream", plan.stream, "Use a stream on each connection");
  bench->add_flag("--shared-memory", plan.shared_memory, "Keep the tensors in shared memory");
  // The other half is for a server on this machine.
  plan.connections = static_cast<int>(std::max(std::thread::hardware_concurrency() / 2, 1U));
  bench->add_option("--connections", plan.connections, "To each server, each with a thread")
      ->capture_default_str();
  bench->add_flag("--json", arguments.json, "Print the figures as JSON");
  return bench;
}

void TuneProcess() {
  std::ios::sync_with_stdio(false);  // Gives std::cout a buffer, for large JSON.
  std::signal(SIGXFSZ, SIG_IGN);     // A file size limit then fails a write, which is cleaned up.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);  // A call's status says what went wrong.
  // Freed blocks are kept, since faulting a new one in takes longer than receiving it.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);
  // Debian's Abseil has this on, which puts a global lock inside each of gRPC's.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

int Main(int argc, char** argv) {
  CLI::App app("Runs neural-network operators on an opserve server.", kProgram);
  app.set_version_flag("--version", "opserve " OPSERVE_VERSION);
  app.require_subcommand(0, 1)->fallthrough()->footer(kExamples);
  std::string addresses(Client::kDefaultAddress);
  app.add_option("--server", addresses, "HOST:PORT or unix:PATH; replicas go between commas")
      ->capture_default_str();
  ClientOptions options = {.retry_for = kRetryFor};
  double timeout = absl::ToDoubleSeconds(options.timeout);
  app.add_option("--timeout", timeout, "Seconds to wait for the answer, or inf")
      ->capture_default_str();
  AddSecurity(app, options);

  CallArguments call_arguments;
  const CLI::App* call = AddCall(app, call_arguments);
  BenchArguments bench_arguments;
  const CLI::App* bench = AddBench(app, bench_arguments);
  CLI::App* ops =
      app.add_subcommand("ops", "List the operators, attributes, defaults, types and pipelines");
  std::string operator_name;
  ops->add_option("name", operator_name, "Describe this operator or pipeline alone");
  app.add_subcommand("status", "Show the server's version, devices and health");

  try {
    app.parse(argc, argv);
    // Checked here, so that the error for a misspelt subcommand names it.
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("One of call, bench, ops and status");
    if (!(timeout > 0)) throw CLI::ValidationError("--timeout", "expected a positive number");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Finish(kProgram, absl::OkStatus()) : kUsageError;
  }

  options.timeout = absl::Seconds(timeout);
  if (bench->parsed()) {
    LoadPlan& plan = bench_arguments.plan;
    if (plan.rate == 0) plan.connections = std::min(plan.connections, plan.concurrency);
    options.connections = plan.connections;
    options.retry_for = absl::ZeroDuration();
  }
  const absl::StatusOr<Client> client = Client::Create(addresses, options);
  if (!client.ok()) return Finish(kProgram, client.status());
  return Finish(kProgram, call->parsed()    ? RunCall(*client, call_arguments)
                          : bench->parsed() ? RunBench(*client, bench_arguments)
                          : ops->parsed()   ? RunOps(*client, operator_name)
                                            : RunStatus(*client));
}

}  // namespace
}  // namespace opserve::cli

int main(int argc, char** argv) {
  opserve::cli::TuneProcess();
  try {
    return opserve::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return opserve::cli::Finish(opserve::cli::kProgram, absl::InternalError(error.what()));
  }
}
