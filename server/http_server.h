#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "server/address.h"
#include "server/service.h"

namespace opserve {

// Serves /metrics, /healthz and /readyz on threads of its own.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address,
                                                           Service& service);

  // Lets go of the service. The threads and the port stay until the process exits, because
  // stopping CivetWeb would hold that up for two seconds.
  ~HttpServer();

  // With the port that was bound.
  const std::string& address() const { return address_; }

 private:
  struct Site;

  HttpServer(Site& site, std::string address);

  Site& site_;
  std::string address_;
};

}  // namespace opserve
