#include <CLI/CLI.hpp>

#include <csignal>
#include <exception>
#include <iostream>
#include <string>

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
  opserve call 'roi_pool(pooled_h=7, pooled_w=7)' x=map.npy rois=boxes.npy -o y=pooled.npy)";

CLI::App* AddCall(CLI::App& app, CallArguments& arguments) {
  CLI::App* call = app.add_subcommand("call", "Run an operator, a chain or a pipeline");
  call->add_option("model", arguments.model, "The computation, such as 'softmax | top_k(k=5)'")
      ->required();
  call->add_option("inputs", arguments.inputs,
                   "NAME=FILE.npy or NAME=JSON; NAME:TYPE= converts the values to TYPE")
      ->required();
  call->add_option("-o,--output", arguments.outputs, "Save an output")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  call->add_option("-p,--parameter", arguments.parameters, "Give an attribute")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  call->add_option("--backend", arguments.backend, "Run on this back end, such as cpu or opencl");
  call->add_flag("--json", arguments.json, "Print every element, as JSON");
  return call;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs neural-network operators on an opserve server.", kProgram);
  app.set_version_flag("--version", "opserve " OPSERVE_VERSION);
  app.require_subcommand(0, 1)->fallthrough()->footer(kExamples);
  std::string address(Client::kDefaultAddress);
  app.add_option("--server", address, "HOST:PORT or unix:PATH")->capture_default_str();
  double timeout = absl::ToDoubleSeconds(ClientOptions().timeout);
  app.add_option("--timeout", timeout, "Seconds to wait for the answer, or inf")
      ->capture_default_str();

  CallArguments call_arguments;
  const CLI::App* call = AddCall(app, call_arguments);
  CLI::App* ops =
      app.add_subcommand("ops", "List the operators, attributes, defaults, types and pipelines");
  std::string operator_name;
  ops->add_option("name", operator_name, "Describe this operator or pipeline alone");
  app.add_subcommand("status", "Show the server's version, devices and health");

  try {
    app.parse(argc, argv);
    // Checked here, so that the error for a misspelt subcommand names it.
    if (app.get_subcommands().empty()) throw CLI::RequiredError("One of call, ops and status");
    if (!(timeout > 0)) throw CLI::ValidationError("--timeout", "expected a positive number");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Finish(kProgram, absl::OkStatus()) : kUsageError;
  }

  const absl::StatusOr<Client> client = Client::Create(address, {absl::Seconds(timeout)});
  if (!client.ok()) return Finish(kProgram, client.status());
  return Finish(kProgram, call->parsed()  ? RunCall(*client, call_arguments)
                          : ops->parsed() ? RunOps(*client, operator_name)
                                          : RunStatus(*client));
}

}  // namespace
}  // namespace opserve::cli

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);  // Gives std::cout a buffer, for large JSON.
  std::signal(SIGXFSZ, SIG_IGN);     // A file size limit then fails a write, which is cleaned up.
  try {
    return opserve::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return opserve::cli::Finish(opserve::cli::kProgram, absl::InternalError(error.what()));
  }
}
