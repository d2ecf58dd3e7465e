#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <string_view>

namespace opserve::fuzz {

// A broken promise is a crash, so that libFuzzer keeps the input.
inline void Require(bool kept, std::string_view promise, std::string_view detail = "") {
  if (kept) return;
  fmt::print(stderr, "Broken promise: {}\n{}\n", promise, detail);
  std::abort();
}

}  // namespace opserve::fuzz
