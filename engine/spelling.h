#pragma once

#include <span>
#include <string_view>

namespace opserve {

// The name that takes the fewest edits to reach from `word`. `names` is not empty.
std::string_view Nearest(std::string_view word, std::span<const std::string_view> names);

}  // namespace opserve
