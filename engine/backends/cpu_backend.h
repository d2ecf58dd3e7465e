#pragma once

#include "engine/backend.h"

namespace opserve {

// The CPU, with a thread for each core that the process may use. It supports every job.
Device FindCpu();

}  // namespace opserve
