#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <string>
#include <vector>

#include "client/annotate.h"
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
  bool shared_output = false;  // No attempt may follow one that could still be running.
  bool in_place = false;       // That output is over its own input, so it must not run twice.

  // `status` ended an attempt that was sent, and that the server may be running even so.
  absl::Status Abandoned(const absl::Status& status) const {
    if (in_place) return Annotate("not retried, since the input may have been overwritten", status);
    if (shared_output) return Annotate("not retried, since the output may yet be written", status);
    return status;
  }
};

using Reply = absl::StatusOr<grpc::ByteBuffer>;

inline absl::Status TooLateToSend() {
  return absl::DeadlineExceededError("the timeout passed before the call could be sent");
}

// An attempt that did not succeed.
struct Failure {
  Route route;
  absl::Status status;
  bool sent = true;  // False if the server cannot have seen the request.
};

}  // namespace opserve::internal
