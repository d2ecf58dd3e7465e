#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/backend_kind.h"
#include "engine/job.h"
#include "server/address.h"
#include "server/log.h"
#include "server/tls.h"

namespace opserve {

// What opserved was told on its command line and in its environment, checked, with the defaults
// filled in.
struct Flags {
  std::vector<Address> listen;
  std::optional<Address> metrics_listen;
  std::vector<BackendKind> backends;  // Empty for `auto`.
  std::vector<std::string> gpus;      // Empty for all.
  std::optional<std::string> pipelines_path;
  bool require_gpu = false;
  bool list_devices = false;
  size_t max_request_bytes = 0;
  size_t max_inflight_bytes = 0;
  size_t max_batch_requests = 0;
  bool allow_shared_memory = false;
  TlsFiles tls;
  std::string token_path;
  Seconds grace_period{};
  Seconds device_timeout{};
  Seconds max_connection_age{};  // 0 for no limit.
  LogFormat log_format = LogFormat::kText;
};

// Gives an exit code instead, once it has printed the help, the version or an error.
std::variant<Flags, int> ParseFlags(int argc, const char* const* argv);

}  // namespace opserve
