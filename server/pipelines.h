// The named chains of --pipelines.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "engine/model.h"

namespace opserve {

struct Pipeline {
  std::string name;   // Letters, digits, '_', '-' and '.', as the file spells it.
  std::string chain;  // As the file spells it.
  std::string place;  // "FILE:LINE"
  Model model;
};

// In the file's order. An error names the file, the line and the cause.
absl::StatusOr<std::vector<Pipeline>> ReadPipelines(const std::string& path);

}  // namespace opserve
