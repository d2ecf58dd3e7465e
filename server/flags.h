#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/backend_kind.h"
#include "server/address.h"

namespace opserve {

// What opserved was told on its command line and in its environment, checked, with the defaults
// filled in.
struct Flags {
  std::vector<Address> listen;
  std::optional<Address> metrics_listen;
  std::vector<BackendKind> backends;  // Empty for `auto`.
  std::optional<std::string> pipelines_path;
  bool require_gpu = false;
  bool list_devices = false;
  size_t max_request_bytes = 0;
  size_t max_inflight_bytes = 0;
};

// Gives an exit code instead, once it has printed the help, the version or an error.
std::variant<Flags, int> ParseFlags(int argc, const char* const* argv);

}  // namespace opserve
