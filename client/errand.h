#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <string>
#include <vector>

#include "client/region.h"
#include "client/replica_set.h"

namespace opserve::internal {

// A serialized request, and what its attempts have to know of it.
struct Errand {
  const char* method = nullptr;
  grpc::ByteBuffer message;
  absl::Time deadline = absl::InfiniteFuture();
  ReplicaSet::Reach reach = ReplicaSet::Reach::kAny;
  std::vector<std::shared_ptr<const Region>> regions;  // Those that the message names.
  bool in_place = false;  // It writes over its own input, so it must not run twice.
};

using Reply = absl::StatusOr<grpc::ByteBuffer>;

// An attempt that did not succeed.
struct Failure {
  Route route;
  absl::Status status;
  bool sent = true;  // False if the server cannot have seen the request.
};

}  // namespace opserve::internal
