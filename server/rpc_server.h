#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/address.h"
#include "server/service.h"

namespace opserve {

// Serves the inference protocol, Admin, gRPC health and reflection, with a completion queue for
// each usable core.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(std::span<const Address> addresses,
                                                          size_t max_request_bytes,
                                                          Service& service);

  // Turns readiness off, answers the calls that were accepted, and closes the connections.
  ~RpcServer();

  // With the ports that were bound.
  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  struct Grpc;

  explicit RpcServer(Service& service);

  Service& service_;
  std::unique_ptr<Grpc> grpc_;
  std::vector<std::string> addresses_;
};

}  // namespace opserve
