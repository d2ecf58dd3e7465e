#include "server/flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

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
constexpr const char* kExamples = R"(Examples:
  opserved
  opserved --list-devices
  opserved --require-gpu --pipelines pipelines.txt
  opserved --listen unix:/tmp/opserve.sock --allow-shared-memory
  opserved --listen 0.0.0.0:8001 --tls-cert server.crt --tls-key server.key --token-file tokens
  OPSERVE_BACKEND=cpu,opencl OPSERVE_LOG_FORMAT=json opserved)";

// The flags that need checking, as text. CLI11's own validators would not do: its later versions
// ignore an environment variable that fails one.
struct Words {
  std::vector<std::string> listen = {"127.0.0.1:8001"};
  std::string metrics_listen = "127.0.0.1:8002";
  std::vector<std::string> backends = {"auto"};
  std::string max_request_bytes;
  std::string max_inflight_bytes;
  std::string max_batch_requests = "1024";
  std::string grace_period = "25s";  // Less than the 30 that Kubernetes allows.
  std::string device_timeout = "30s";
  std::string max_connection_age = "0";
  std::string log_format = "text";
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
  app.add_option("--gpus", flags.gpus,
                 "Use only these GPUs: numbers from --list-devices, or parts of names")
      ->type_name("LIST")
      ->delimiter(',');
  app.add_flag("--require-gpu", flags.require_gpu,
               "Refuse to start, and fail readiness, without a hardware GPU");
  app.add_flag("--list-devices", flags.list_devices,
               "Print every device, and why any is unusable; then exit");
  app.add_option("--pipelines", flags.pipelines_path,
                 "Named chains, one a line: classify = softmax | top_k(k=5)")
      ->type_name("FILE");
  app.add_flag("--allow-shared-memory", flags.allow_shared_memory,
               "Let callers on this host pass tensors in POSIX shared memory");
  app.add_option("--tls-cert", flags.tls.certificate, "Serve TLS, with this PEM certificate chain")
      ->type_name("FILE");
  app.add_option("--tls-key", flags.tls.key, "The certificate's private key")->type_name("FILE");
  app.add_option("--tls-client-ca", flags.tls.client_ca,
                 "Require callers' certificates, signed by these")
      ->type_name("FILE");
  app.add_option("--token-file", flags.token_path, "Require one of these bearer tokens, one a line")
      ->type_name("FILE");
  app.add_flag("--insecure", words.insecure,
               "Allow a --listen beyond loopback without both TLS and authentication");
  app.add_option("--max-request-bytes", words.max_request_bytes,
                 "Limit on each of a request's inputs, outputs and working data (default: 512MiB)")
      ->type_name("SIZE");
  app.add_option("--max-inflight-bytes", words.max_inflight_bytes,
                 "Limit on all unanswered requests and unsent answers (default: a quarter of "
                 "usable memory)")
      ->type_name("SIZE");
  const auto add_word = [&](const char* flag, const char* kind, std::string& word,
                            const char* help) {
    app.add_option(flag, word, help)->type_name(kind)->capture_default_str();
  };
  add_word("--max-batch-requests", "N", words.max_batch_requests, "Limit on requests in a launch");
  add_word("--grace-period", "TIME", words.grace_period, "How long a stop waits for accepted work");
  add_word("--device-timeout", "TIME", words.device_timeout,
           "A launch this much later than expected takes its GPU out of service");
  add_word("--max-connection-age", "TIME", words.max_connection_age,
           "Have callers reconnect this often, so that new replicas get traffic; 0 is never");
  add_word("--log-format", "FORMAT", words.log_format, "text or json");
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

absl::StatusOr<Address> ParseListen(const std::string& text, const Flags& flags, bool insecure) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  if (address.IsLocal()) return address;
  const bool encrypted = !flags.tls.certificate.empty();
  const bool has_tokens = !flags.token_path.empty();
  if (has_tokens && !encrypted) {
    return Invalid(
        "{} is not a loopback address, so --token-file needs --tls-cert and --tls-key: "
        "tokens must not travel in the clear",
        Quote(text));
  }
  if (insecure || has_tokens || !flags.tls.client_ca.empty()) return address;
  return Invalid(
      "{} is not a loopback address, and calls are {} authenticated; add {}--token-file or "
      "--tls-client-ca, or pass --insecure if only trusted callers can reach it",
      Quote(text), encrypted ? "not" : "neither encrypted nor", encrypted ? "" : "TLS and ");
}

absl::StatusOr<Seconds> ParseTime(const std::string& text, Seconds least) {
  absl::Duration time;
  if (absl::ParseDuration(text, &time) && absl::ToDoubleSeconds(time) >= least.count() &&
      time <= absl::Hours(24)) {
    return Seconds(absl::ToDoubleSeconds(time));
  }
  return Invalid("{} is not a time from {}s to 24h, such as 500ms, 30s or 5m", Quote(text),
                 least.count());
}

absl::StatusOr<size_t> ParseCount(const std::string& text) {
  if (size_t count = 0; absl::SimpleAtoi(text, &count) && count > 0) return count;
  return Invalid("{} is not a positive whole number", Quote(text));
}

absl::StatusOr<LogFormat> ParseLogFormat(const std::string& text) {
  if (text != "text" && text != "json") return Invalid("{} is not text or json", Quote(text));
  return text == "json" ? LogFormat::kJson : LogFormat::kText;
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
  if (flags.tls.certificate.empty() != flags.tls.key.empty()) {
    throw CLI::ValidationError("--tls-cert and --tls-key", "each needs the other");
  }
  if (flags.tls.certificate.empty() && !flags.tls.client_ca.empty()) {
    throw CLI::ValidationError("--tls-client-ca", "it needs --tls-cert and --tls-key");
  }
  for (const std::string& text : words.listen) {
    flags.listen.push_back(
        Require("--listen", ParseListen(text, flags, words.insecure || flags.list_devices)));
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
  flags.max_batch_requests = Require("--max-batch-requests", ParseCount(words.max_batch_requests));
  flags.grace_period = Require("--grace-period", ParseTime(words.grace_period, Seconds{0}));
  flags.device_timeout = Require("--device-timeout", ParseTime(words.device_timeout, Seconds{0.1}));
  flags.max_connection_age =
      Require("--max-connection-age", ParseTime(words.max_connection_age, Seconds{0}));
  flags.log_format = Require("--log-format", ParseLogFormat(words.log_format));
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, const char* const* argv) {
  CLI::App app("Runs neural-network operators for gRPC callers, on GPUs and the CPU.", "opserved");
  app.footer(kExamples);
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
