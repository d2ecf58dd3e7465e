// What the model name of a request stands for.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "engine/model.h"
#include "server/service.h"

namespace opserve {

inline constexpr std::string_view kModelVersion = "1";

absl::Status CheckVersion(std::string_view version);

struct NamedModel {
  Model model;
  std::string label;  // For the metrics.
  bool inline_chain;  // Callers can invent any number of such labels.
};

// The model of a pipeline's name or of an inline chain.
absl::StatusOr<NamedModel> FindModel(const Service& service, const std::string& name,
                                     std::string_view version);

}  // namespace opserve
