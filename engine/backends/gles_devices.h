#pragma once

#include <vector>

#include "engine/backend.h"

namespace opserve {

// Every EGL device, for kGles or kGlesFragment. See FindDevices.
std::vector<Device> FindGlesDevices(BackendKind backend);

}  // namespace opserve
