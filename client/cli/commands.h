// The subcommands of `opserve`. They print to standard output.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "opserve/client.h"

namespace opserve::cli {

// As they were typed.
struct CallArguments {
  std::string model;
  std::vector<std::string> inputs;      // NAME[:TYPE]=FILE or NAME[:TYPE]=JSON
  std::vector<std::string> parameters;  // NAME=VALUE
  std::vector<std::string> outputs;     // NAME=FILE
  std::string backend;
  bool json = false;
};

absl::Status RunCall(const Client& client, const CallArguments& arguments);

// Lists every operator and pipeline or, given a name, says all that there is about one.
absl::Status RunOps(const Client& client, const std::string& name);

// Fails, after printing, if the server is not ready.
absl::Status RunStatus(const Client& client);

}  // namespace opserve::cli
