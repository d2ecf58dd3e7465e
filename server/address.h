#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace opserve {

// Somewhere to listen: HOST:PORT, [IPV6]:PORT or unix:PATH. Port 0 asks for any free one.
class Address {
 public:
  // "localhost" becomes 127.0.0.1: gRPC would settle for either of its two addresses, and so miss
  // that the port is in use. No other name is looked up.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_unix() const { return host_.empty(); }

  // True if only this machine can connect. A host name never counts.
  bool IsLocal() const;

  // True for a Unix socket that some process is listening on.
  bool IsLiveSocket() const;

  std::string ToString() const { return WithPort(port_); }
  std::string WithPort(int port) const;

  // The error for failing to listen here, as `flag` asked.
  absl::Status CannotListen(std::string_view flag) const;

 private:
  Address() = default;

  std::string host_;
  int port_ = 0;
  std::string path_;
};

// Whether a caller, as gRPC names it, came over loopback or a Unix socket.
bool IsLocalPeer(std::string_view peer);

}  // namespace opserve
