#include "engine/status.h"

#include <absl/strings/escaping.h>

#include <algorithm>

namespace opserve {

std::string Quote(std::string_view text) {
  constexpr size_t kMaxBytes = 64;
  return fmt::format("'{}{}'", absl::CHexEscape({text.data(), std::min(text.size(), kMaxBytes)}),
                     text.size() > kMaxBytes ? "..." : "");
}

}  // namespace opserve
