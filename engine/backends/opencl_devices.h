#pragma once

#include <vector>

#include "engine/backend.h"

namespace opserve {

// Every device of every driver that the ICD loader knows. See FindDevices.
std::vector<Device> FindOpenClDevices();

}  // namespace opserve
