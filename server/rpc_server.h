#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "server/flags.h"
#include "server/secrets.h"
#include "server/service.h"

namespace opserve {

// Serves the inference protocol, Admin, gRPC health and reflection, with a thread for each usable
// core.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Flags& flags, Service& service,
                                                          const Secrets& secrets);

  // Turns readiness off, answers the calls that were accepted, and closes the connections.
  ~RpcServer();

  // Since the last time that it was asked.
  size_t TakeBytesReceived();

  // Calls `task` on each queue's thread, and waits for them.
  void OnEachQueue(void (*task)());

  // With the ports that were bound.
  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  struct Grpc;

  RpcServer(const Flags& flags, Service& service, const Secrets& secrets);

  Service& service_;
  Seconds grace_period_;
  std::unique_ptr<Grpc> grpc_;
  std::vector<std::string> addresses_;
};

}  // namespace opserve
