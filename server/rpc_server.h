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

  // Closes the connections. Drain must have succeeded.
  ~RpcServer();

  // Turns readiness off, and waits until the accepted calls are answered. False if that takes
  // longer than `grace_period`.
  [[nodiscard]] bool Drain(Seconds grace_period);

  // Since the last time that it was asked.
  size_t TakeBytesReceived();

  // Calls `task` on each queue's thread, and waits for them.
  void OnEachQueue(void (*task)());

  // With the ports that were bound.
  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  struct Grpc;

  RpcServer(Service& service, const Secrets& secrets);

  Service& service_;
  std::unique_ptr<Grpc> grpc_;
  std::vector<std::string> addresses_;
};

}  // namespace opserve
