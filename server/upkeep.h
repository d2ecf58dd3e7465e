#pragma once

#include <absl/status/status.h>

#include <chrono>

#include "server/flags.h"
#include "server/rpc_server.h"
#include "server/tokens.h"

namespace opserve {

// What a running server does now and then, whatever its callers do.
class Upkeep {
 public:
  static constexpr std::chrono::milliseconds kInterval{500};

  Upkeep(const Flags& flags, RpcServer& rpc, Tokens* tokens)
      : flags_(flags), rpc_(rpc), tokens_(tokens) {}

  void Run();

 private:
  void ReloadSecrets();
  void GiveMemoryBack();

  const Flags& flags_;
  RpcServer& rpc_;
  Tokens* tokens_;
  absl::Status secrets_status_;
  Clock::time_point last_activity_ = Clock::now();
};

}  // namespace opserve
