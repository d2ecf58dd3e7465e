// The subcommands of `opserve`. They print to standard output.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <vector>

#include "client/cli/load.h"
#include "client/cli/request_arguments.h"
#include "opserve/client.h"

namespace opserve::cli {

struct CallArguments {
  RequestArguments request;
  std::vector<std::string> outputs;  // NAME=FILE
  bool json = false;
};

absl::Status RunCall(const Client& client, const CallArguments& arguments);

struct BenchArguments {
  RequestArguments request;
  std::vector<std::string> shapes;  // Such as "1,1000".
  std::optional<std::string> type;
  LoadPlan plan;
  bool json = false;
};

// Fails, after printing, if no request succeeded.
absl::Status RunBench(const Client& client, const BenchArguments& arguments);

// Lists every operator and pipeline or, given a name, says all that there is about one.
absl::Status RunOps(const Client& client, const std::string& name);

// Fails, after printing, if the server is not ready.
absl::Status RunStatus(const Client& client);

}  // namespace opserve::cli
