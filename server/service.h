#pragma once

#include <atomic>
#include <span>

#include "engine/engine.h"
#include "server/forecast.h"
#include "server/metrics.h"
#include "server/pipelines.h"
#include "server/shared_memory.h"

namespace opserve {

// What every handler of a call or of an HTTP request works with.
struct Service {
  bool ready() const {
    return serving && (require_gpu ? engine.HasHardwareGpuUp() : engine.HasDeviceUp());
  }

  Engine& engine;
  Metrics& metrics;
  SharedMemory& shared_memory;
  std::span<const Pipeline> pipelines;
  bool require_gpu = false;
  Forecast forecast;
  std::atomic<bool> serving = false;  // From when gRPC serves until it begins to stop.
};

}  // namespace opserve
