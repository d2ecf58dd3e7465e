#include "engine/backend_kind.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"cpu", "opencl", "gles", "gles-fragment"};

}  // namespace

std::string_view NameOf(BackendKind kind) { return kNames[static_cast<size_t>(kind)]; }

absl::StatusOr<BackendKind> ParseBackendKind(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    return Invalid("unknown back end {}; expected one of {}", Quote(name), fmt::join(kNames, ", "));
  }
  return static_cast<BackendKind>(found - kNames.begin());
}

}  // namespace opserve
