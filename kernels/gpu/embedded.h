#pragma once

#include <string_view>

namespace opserve::kernels::gpu {

// The text of a file in kernels/gpu/src or kernels/math, which the build embeds.
std::string_view Embedded(std::string_view name);

}  // namespace opserve::kernels::gpu
