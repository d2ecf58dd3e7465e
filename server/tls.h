#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <string>

namespace opserve {

// Paths of PEM files. With no `certificate` there is no TLS, and with a `client_ca` it is mutual.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_ca;

  // gRPC would start with any files, and then fail every handshake without a word.
  absl::Status Check() const;
};

// The files are read again every second, for new connections.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsFiles& files);

}  // namespace opserve
