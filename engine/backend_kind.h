#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>

namespace opserve {

// The GPU kinds stand fastest first.
enum class BackendKind : uint8_t { kCpu, kOpenCl, kGles, kGlesFragment };

// "cpu", "opencl", "gles" or "gles-fragment".
std::string_view NameOf(BackendKind kind);

// The inverse of NameOf. The error lists the names.
absl::StatusOr<BackendKind> ParseBackendKind(std::string_view name);

}  // namespace opserve
