#pragma once

namespace opserve {

// How many cores the process may use, by its affinity mask and its control group's quota.
int UsableCores();

}  // namespace opserve
