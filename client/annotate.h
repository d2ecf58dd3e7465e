#pragma once

#include <absl/status/status.h>
#include <fmt/core.h>

#include <string>
#include <string_view>

namespace opserve::internal {

// The error `status`, with "`subject`: " before its message.
inline absl::Status Annotate(std::string_view subject, const absl::Status& status) {
  return {status.code(),
          fmt::format("{}: {}", subject, static_cast<std::string>(status.message()))};
}

}  // namespace opserve::internal
