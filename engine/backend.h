#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/backend_kind.h"
#include "engine/job.h"

namespace opserve {

// Jobs of very different sizes keep apart, so that a large one never holds up small ones.
enum class Lane : uint8_t {
  kCaller,   // Too small to be worth a queue: it runs alone, on the thread that submits it.
  kExpress,  // On the thread that opened the device.
  kBulk,     // On threads of their own.
};

// One open device. The thread that opened it destroys it; any thread may call the const methods.
class Backend {
 public:
  virtual ~Backend() = default;

  // These take a prepared job. An estimate is above 0, and need not be close: the engine learns
  // how far off it is.
  virtual bool Supports(const Job& job) const = 0;
  virtual Seconds Estimate(const Job& job) const = 0;
  virtual Lane LaneFor(const Job& /*job*/) const { return Lane::kExpress; }

  // How many batches of kBulk jobs may run at once.
  virtual int bulk_lanes() const { return 0; }

  // Whether Run would start at once, and building what it lacks for that. Neither is required, and
  // Run reports what cannot be built. One other thread may call GetReadyFor while Run is busy.
  virtual bool IsReadyFor(const Job& /*job*/) const { return true; }
  virtual void GetReadyFor(const Job& /*job*/) {}

  // Fills the outputs of prepared, supported jobs that have one key. Batches of different lanes
  // may run at once. An error is the device's.
  virtual absl::StatusOr<RunReport> Run(std::span<const Job> batch) = 0;

  // Frees what only large jobs need. It is for the thread that opened the device.
  virtual void Rest() {}

  // Runs one job's kernels `repeats` times on data that is already on the device, fills its
  // outputs, and returns the mean time. For benchmarks.
  virtual absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) = 0;
};

// A device as one API shows it, open or not.
struct Device {
  BackendKind backend = BackendKind::kCpu;
  std::string name;
  bool hardware = false;  // A hardware GPU: not the CPU, and not a software driver.
  std::string vendor;     // The chip's maker, spelt alike by all APIs; empty if it is not known.
  std::string driver;     // Tells apart the drivers of one API.
  std::string problem;    // Why it is unusable, and how to mend that; empty if it is usable.
  std::function<absl::StatusOr<std::unique_ptr<Backend>>()> open;
  int number = 0;  // Among the hardware GPUs that its back end shows.
};

}  // namespace opserve
