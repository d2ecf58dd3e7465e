#include "engine/backends/device_names.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace opserve {
namespace {

// Lower case, with spaces for all but letters and digits.
std::string Words(std::string text) {
  for (char& c : text) c = absl::ascii_isalnum(c) ? absl::ascii_tolower(c) : ' ';
  return text;
}

}  // namespace

bool HasWord(std::string_view list, std::string_view word) {
  return fmt::format(" {} ", list).find(fmt::format(" {} ", word)) != std::string::npos;
}

std::string VendorIn(const std::string& description) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kMarks = {{
      {"nvidia", "nvidia"},
      {"nouveau", "nvidia"},
      {"amd", "amd"},
      {"advanced micro devices", "amd"},
      {"radeon", "amd"},
      {"intel", "intel"},
      {"mali", "arm"},
      {"adreno", "qualcomm"},
      {"qualcomm", "qualcomm"},
      {"freedreno", "qualcomm"},
      {"powervr", "imagination"},
      {"broadcom", "broadcom"},
      {"vivante", "vivante"},
  }};
  const std::string words = Words(description);
  for (const auto& [mark, vendor] : kMarks) {
    if (HasWord(words, mark)) return std::string(vendor);
  }
  return "";
}

bool IsSoftwareRenderer(const std::string& name) {
  constexpr std::array kRenderers = {"llvmpipe", "softpipe", "swrast", "swiftshader", "software"};
  return std::ranges::any_of(
      kRenderers, [words = Words(name)](const char* renderer) { return HasWord(words, renderer); });
}

}  // namespace opserve
