// Turns the protocol's ModelInferRequest into the engine's Job.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string_view>

#include "engine/job.h"
#include "engine/model.h"
#include "proto/inference.pb.h"

namespace opserve {

inline constexpr std::string_view kModelVersion = "1";

// The model that a name and a version stand for.
absl::StatusOr<Model> FindModel(std::string_view name, std::string_view version);

// Checks all of `request` and gives its job, with any pin and `timeout` applied. The job's raw
// inputs stay inside `request`, which they keep alive. `timeout` counts from `received`.
absl::StatusOr<Job> MakeJob(Model model,
                            const std::shared_ptr<inference::ModelInferRequest>& request,
                            Clock::time_point received);

}  // namespace opserve
