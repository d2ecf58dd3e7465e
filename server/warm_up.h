// Has a device compile a pipeline's programs before any caller needs them.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "engine/engine.h"

namespace opserve {

// Small jobs of zeros in the common forms that `model` accepts, with stand-ins for the required
// attributes that it leaves to requests. If it accepts none, the error says what it refused.
absl::StatusOr<std::vector<Job>> MakeSampleJobs(const Model& model);

// Runs `samples` on `backend`, one by one, until one fails.
absl::Status WarmUp(Engine& engine, BackendKind backend, std::vector<Job> samples);

}  // namespace opserve
