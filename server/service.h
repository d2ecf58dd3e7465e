#pragma once

#include <atomic>

#include "engine/engine.h"
#include "server/metrics.h"

namespace opserve {

// What every handler of a call or of an HTTP request works with.
struct Service {
  Engine& engine;
  Metrics& metrics;
  std::atomic<bool> ready = false;  // True from when gRPC serves until it begins to stop.
};

}  // namespace opserve
