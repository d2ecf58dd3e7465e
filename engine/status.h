// Shorthand for making and passing on absl::Status.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace opserve {

template <typename... Args>
absl::Status Error(absl::StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(absl::StatusCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// A caller's text made safe for messages, logs and terminals: quoted, escaped and cut short.
std::string Quote(std::string_view text);

}  // namespace opserve

#define RETURN_IF_ERROR(expression)                                      \
  do {                                                                   \
    if (absl::Status failed = (expression); !failed.ok()) return failed; \
  } while (false)

#define OPSERVE_JOIN_TOKENS(a, b) a##b
#define OPSERVE_JOIN(a, b) OPSERVE_JOIN_TOKENS(a, b)
#define ASSIGN_OR_RETURN(target, expression)                                                  \
  auto OPSERVE_JOIN(result_, __LINE__) = (expression);                                        \
  if (!OPSERVE_JOIN(result_, __LINE__).ok()) return OPSERVE_JOIN(result_, __LINE__).status(); \
  target = *std::move(OPSERVE_JOIN(result_, __LINE__))
