// Turns the protocol's ModelInferRequest into the engine's Job.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "engine/job.h"
#include "engine/model.h"
#include "proto/inference.pb.h"

namespace opserve {

// Checks all of `request` and gives its job, with any pin, `priority` and `timeout` applied. The
// job's raw inputs stay inside `request`, which they keep alive. `timeout` counts from `received`.
absl::StatusOr<Job> MakeJob(Model model,
                            const std::shared_ptr<inference::ModelInferRequest>& request,
                            Clock::time_point received);

}  // namespace opserve
