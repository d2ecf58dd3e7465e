#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "client/lane.h"
#include "client/region.h"
#include "client/replica_set.h"
#include "opserve/client_options.h"

namespace opserve::internal {

// What a client's calls, streams and regions share, and keep alive. Thread-safe.
class Transport {
 public:
  Transport(std::vector<Address> addresses, Credentials credentials, ClientOptions options);

  const ClientOptions& options() const { return options_; }
  ReplicaSet& replicas() { return replicas_; }
  RegionIndex& regions() { return regions_; }

  Lane& NextLane();

  // A call that a callback makes stays on that thread's lane, so that threads do not contend.
  Lane& LaneForCall();

  // Cancels all calls, refuses new ones, and waits for the callbacks of other threads. Must be
  // called once.
  void Close();

 private:
  const ClientOptions options_;
  ReplicaSet replicas_;
  RegionIndex regions_;
  std::vector<std::shared_ptr<Lane>> lanes_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace opserve::internal
