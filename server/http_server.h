#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "server/address.h"
#include "server/service.h"

struct mg_context;

namespace opserve {

// Serves /metrics, /healthz and /readyz on threads of its own, until it is destroyed.
class HttpServer {
 public:
  static absl::StatusOr<HttpServer> Start(const Address& address, Service& service);

  // With the port that was bound.
  const std::string& address() const { return address_; }

 private:
  HttpServer() = default;

  std::shared_ptr<mg_context> context_;
  std::string address_;
};

}  // namespace opserve
