#pragma once

#include <absl/status/status.h>
#include <grpcpp/security/server_credentials.h>

#include <array>
#include <memory>
#include <string>
#include <utility>

namespace opserve {

// Paths of PEM files. With no `certificate` there is no TLS, and with a `client_ca` it is mutual.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_ca;
};

// Shows gRPC only files that are sound together. It would fail every handshake without a word on a
// key that does not match, and abort on an empty file, and both are steps of an ordinary rotation.
class Tls {
 public:
  explicit Tls(TlsFiles files) : files_(std::move(files)) {}

  // Reads the files. After an error the earlier ones stay.
  absl::Status Load();

  // After a Load that succeeded. New connections follow later ones within a second.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

 private:
  // A file in memory.
  class Copy {
   public:
    Copy();
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;
    ~Copy();

    std::string path() const;
    bool Write(const std::string& text) const;
    void Become(const Copy& other) const;  // At once, under the same path.

   private:
    int file_;
  };

  // The certificate, the key, and the callers' authorities.
  using Copies = std::array<Copy, 3>;

  absl::Status Check(const Copies& drafts) const;

  const TlsFiles files_;
  std::array<std::string, 3> texts_;
  Copies copies_;
};

}  // namespace opserve
