#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <vector>

#include "engine/backend.h"

namespace opserve {

using DeviceFinder = std::function<std::vector<Device>(BackendKind)>;

// Calls `find` for each back end, side by side, in child processes. A driver that crashes or hangs
// becomes a device with a `problem`, and one that is never opened never takes this process's
// memory. Opening a device calls `find` again, here. The process must have no other threads yet.
std::vector<Device> FindInChildProcesses(std::span<const BackendKind> backends,
                                         const DeviceFinder& find,
                                         std::chrono::seconds patience = std::chrono::seconds(20));

}  // namespace opserve
