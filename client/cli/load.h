// Keeps a server busy for a while, and measures its answers.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <span>

#include "client/cli/tally.h"
#include "client/cli/workload.h"
#include "opserve/client.h"

namespace opserve::cli {

struct LoadPlan {
  int concurrency = 1;  // Requests in flight, unless there is a rate.
  double rate = 0;      // Requests a second, whether or not the answers keep up.
  double seconds = 5;
  double warmup_seconds = 1;  // Before those, and not measured.
  int connections = 1;        // As many as the client has.
  bool stream = false;
  bool shared_memory = false;
};

struct Measurement {
  Tally tally;         // Of each request that ended after the warm-up.
  double seconds = 0;  // From then until the load stopped, or until the last success if later.
  int64_t unsent =
      0;  // At a rate: those that were due, but still waited for their turn at the end.
};

// Called ten times a second. The fraction of the time that has passed includes the warm-up.
// Returning false stops the load early.
using Watcher = std::function<bool(double fraction, const Measurement& so_far)>;

// Sends the samples' requests in turn. At a rate, latency counts from when a request was due, so
// that a stall shows in all the requests that it held up.
absl::StatusOr<Measurement> RunLoad(const Client& client, std::span<const Sample> samples,
                                    const LoadPlan& plan, const Watcher& watcher);

}  // namespace opserve::cli
