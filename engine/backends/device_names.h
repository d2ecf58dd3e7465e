// What drivers' strings say about a device.
#pragma once

#include <string>
#include <string_view>

namespace opserve {

// Whether a list of words with spaces between, such as extensions, has `word`.
bool HasWord(std::string_view list, std::string_view word);

// The chip's maker that a device's name or vendor string points to, such as "nvidia", or else "".
std::string VendorIn(const std::string& description);

// Whether a device that poses as a GPU runs on the CPU.
bool IsSoftwareRenderer(const std::string& name);

}  // namespace opserve
