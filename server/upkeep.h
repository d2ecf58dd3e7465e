#pragma once

#include <absl/status/status.h>

#include <chrono>

#include "server/flags.h"
#include "server/rpc_server.h"
#include "server/secrets.h"

namespace opserve {

// What a running server does now and then, whatever its callers do.
class Upkeep {
 public:
  static constexpr std::chrono::milliseconds kInterval{500};

  Upkeep(const Flags& flags, RpcServer& rpc, Secrets& secrets)
      : flags_(flags), rpc_(rpc), secrets_(secrets) {}

  void Run();

 private:
  void ReloadSecrets();
  void GiveMemoryBack();

  const Flags& flags_;
  RpcServer& rpc_;
  Secrets& secrets_;
  absl::Status secrets_status_;
  Clock::time_point last_activity_ = Clock::now();
};

}  // namespace opserve
