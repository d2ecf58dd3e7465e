#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <string>
#include <vector>

namespace opserve {

struct ClientOptions {
  // A call that has no answer after this long ends with DEADLINE_EXCEEDED.
  absl::Duration timeout = absl::Minutes(1);

  // A call that meets UNAVAILABLE goes to each other replica at once. It then backs off and tries
  // them all again, for this long or until its deadline.
  absl::Duration retry_for = absl::Seconds(10);

  // A replica on which a deadline passes gets only one call in each such time, until it answers or
  // no other is connected.
  absl::Duration shun_for = absl::Seconds(5);

  // TCP connections to each replica. Each comes with a thread for callbacks, started on first use.
  int connections = 1;

  // Any of the three files, which are PEM, also turns TLS on.
  bool tls = false;
  std::string tls_ca_file{};    // Trusted in place of the system's roots.
  std::string tls_cert_file{};  // With the key, proves who the client is.
  std::string tls_key_file{};

  // Holds a bearer token. Without TLS, every address must be loopback or a Unix socket.
  std::string token_file{};

  // How often host names are looked up again, and the files above are read again.
  absl::Duration refresh_interval = absl::Seconds(5);

  // Gives a host name's IP addresses, in place of the system's resolver.
  std::function<absl::StatusOr<std::vector<std::string>>(const std::string& host)> resolve{};
};

}  // namespace opserve
