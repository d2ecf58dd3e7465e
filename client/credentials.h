#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "opserve/client_options.h"

namespace opserve::internal {

// What the files of ClientOptions held at one moment.
struct Credentials {
  // PEM text; empty where there is no file.
  struct Tls {
    bool operator==(const Tls&) const = default;

    std::string roots;
    std::string certificates;
    std::string key;
  };

  // An error names the file and the cause, and never quotes the contents.
  static absl::StatusOr<Credentials> Load(const ClientOptions& options);

  // The files' new contents. What cannot be used, as half-way through a rotation, stays as it is.
  Credentials Reloaded(const ClientOptions& options) const;

  std::optional<Tls> tls;
  std::string authorization;  // "Bearer TOKEN", or empty.
};

}  // namespace opserve::internal
