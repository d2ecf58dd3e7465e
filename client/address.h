#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

namespace opserve::internal {

// Where a server is: HOST:PORT, [IPV6]:PORT or unix:PATH.
class Address {
 public:
  // Addresses between commas. "localhost" is 127.0.0.1, as it is for the server.
  static absl::StatusOr<std::vector<Address>> ParseList(std::string_view text);

  // As it was written.
  const std::string& text() const { return text_; }
  const std::string& host() const { return host_; }

  // True if `host` has to be looked up.
  bool is_name() const { return target_.empty(); }

  // For gRPC, which then looks nothing up. Empty for a name.
  const std::string& target() const { return target_; }

  // True for loopback and for a Unix socket. A name never counts.
  bool is_local() const { return local_; }

  // This address, at one of its host's IP addresses.
  Address At(const std::string& ip) const;

 private:
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string text_;
  std::string host_;
  int port_ = 0;
  std::string target_;
  bool local_ = false;
};

// The IP addresses that the system's resolver has for `host`.
absl::StatusOr<std::vector<std::string>> LookUp(const std::string& host);

}  // namespace opserve::internal
