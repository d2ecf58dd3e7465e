#pragma once

#include <atomic>
#include <span>

#include "engine/engine.h"
#include "server/metrics.h"
#include "server/pipelines.h"

namespace opserve {

// What every handler of a call or of an HTTP request works with.
struct Service {
  Engine& engine;
  Metrics& metrics;
  std::span<const Pipeline> pipelines;
  std::atomic<bool> ready = false;  // True from when gRPC serves until it begins to stop.
};

}  // namespace opserve
