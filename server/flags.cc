#include "server/flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <utility>

#include "engine/resources.h"
#include "engine/status.h"

namespace opserve {
namespace {

constexpr size_t kDefaultMaxRequestBytes = size_t{512} << 20;
constexpr int kUsageExitCode = 2;

// The flags that need checking, as text. CLI11's own validators would not do: its later versions
// ignore an environment variable that fails one.
struct Words {
  std::vector<std::string> listen = {"127.0.0.1:8001"};
  std::string metrics_listen = "127.0.0.1:8002";
  std::vector<std::string> backends = {"auto"};
  std::string max_request_bytes;
  std::string max_inflight_bytes;
  bool insecure = false;
};

void Declare(CLI::App& app, Words& words, Flags& flags) {
  app.add_option("--listen", words.listen, "HOST:PORT or unix:PATH for gRPC; repeatable")
      ->type_name("ADDRESS")
      ->delimiter(',')
      ->default_str(words.listen.front());
  app.add_option("--metrics-listen", words.metrics_listen,
                 "HOST:PORT for /metrics, /healthz and /readyz, in plain HTTP")
      ->type_name("ADDRESS")
      ->capture_default_str();
  app.add_option("--backend", words.backends,
                 "Any of cpu, opencl, gles and gles-fragment; auto is cpu and each hardware GPU")
      ->type_name("LIST")
      ->delimiter(',')
      ->default_str(words.backends.front());
  app.add_flag("--require-gpu", flags.require_gpu, "Refuse to start without a hardware GPU");
  app.add_flag("--list-devices", flags.list_devices,
               "Print every device, and why any is unusable; then exit");
  app.add_option("--pipelines", flags.pipelines_path,
                 "Named chains, one a line: classify = softmax | top_k(k=5)")
      ->type_name("FILE");
  app.add_flag("--insecure", words.insecure,
               "Allow a --listen beyond loopback, unencrypted and open to any caller");
  app.add_option("--max-request-bytes", words.max_request_bytes,
                 "Limit on a request's inputs, and on its outputs (default: 512MiB)")
      ->type_name("SIZE");
  app.add_option("--max-inflight-bytes", words.max_inflight_bytes,
                 "Limit on all unanswered requests (default: a quarter of usable memory)")
      ->type_name("SIZE");
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    option->envname("OPSERVE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                     option->get_lnames().front(), {{"-", "_"}})));
  }
  // Not read from the environment, where OPSERVE_VERSION is likely to mean something else.
  app.set_version_flag("--version", "opserved " OPSERVE_VERSION);
}

template <typename T>
T Require(const char* flag, absl::StatusOr<T> value) {
  if (!value.ok()) throw CLI::ValidationError(flag, std::string(value.status().message()));
  return *std::move(value);
}

absl::StatusOr<Address> ParseListen(const std::string& text, bool insecure) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  if (insecure || address.IsLocal()) return address;
  return Invalid(
      "{} is not a loopback address, and calls are neither encrypted nor authenticated; "
      "pass --insecure if only trusted callers can reach it",
      Quote(text));
}

absl::StatusOr<Address> ParseMetricsListen(const std::string& text) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  // Debian builds CivetWeb without IPv6.
  if (address.is_unix() || text.starts_with('[')) {
    return Invalid("{} is not an IPv4 HOST:PORT", Quote(text));
  }
  return address;
}

absl::StatusOr<size_t> ParseSize(const std::string& text, size_t default_bytes) {
  if (text.empty()) return default_bytes;
  try {
    std::string digits = text;
    CLI::AsSizeValue(/*kb_is_1000=*/true)(digits);
    if (size_t bytes = 0; text[0] != '-' && absl::SimpleAtoi(digits, &bytes) && bytes > 0)
      return bytes;
  } catch (const CLI::ValidationError&) {
    // Its message does not say which flag is wrong.
  }
  return Invalid("{} is not a positive size, such as 1048576 or 64MiB", Quote(text));
}

void Interpret(const Words& words, Flags& flags) {
  for (const std::string& text : words.listen) {
    flags.listen.push_back(Require("--listen", ParseListen(text, words.insecure)));
  }
  flags.metrics_listen = Require("--metrics-listen", ParseMetricsListen(words.metrics_listen));
  if (words.backends != Words().backends) {
    for (const std::string& name : words.backends) {
      flags.backends.push_back(Require("--backend", ParseBackendKind(name)));
    }
  }
  flags.max_inflight_bytes =
      Require("--max-inflight-bytes", ParseSize(words.max_inflight_bytes, UsableMemoryBytes() / 4));
  flags.max_request_bytes =
      Require("--max-request-bytes",
              ParseSize(words.max_request_bytes,
                        std::min(kDefaultMaxRequestBytes, flags.max_inflight_bytes)));
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, const char* const* argv) {
  CLI::App app("Runs neural-network operators for gRPC callers, on GPUs and the CPU.", "opserved");
  Words words;
  Flags flags;
  Declare(app, words, flags);
  try {
    app.parse(argc, argv);
    Interpret(words, flags);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExitCode;
  }
  return flags;
}

}  // namespace opserve
