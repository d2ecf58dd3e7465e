#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <string>
#include <vector>

#include "client/address.h"
#include "client/credentials.h"
#include "client/standing.h"
#include "opserve/client_options.h"

namespace opserve::internal {

// One server, and a channel for each of the client's connections to it.
struct Replica {
  Replica(Address where, const std::optional<Credentials::Tls>& tls, const ClientOptions& options);
  ~Replica();

  Address address;
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  mutable Standing standing;
};

// One unary RPC.
struct Exchange {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

// The way to a replica that one attempt takes.
struct Route {
  grpc::Channel& channel() const { return *replica->channels[connection]; }

  // `queue` gives `tag` when `exchange` has its status.
  void Start(const char* method, const grpc::ByteBuffer& message, absl::Time deadline,
             Exchange& exchange, grpc::CompletionQueue& queue, void* tag) const;

  // The stream is yet to be started.
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> PrepareStream(
      const char* method, grpc::ClientContext& context, grpc::CompletionQueue& queue) const;

  // For an RPC that the client did not cancel. Each way of losing the server becomes UNAVAILABLE,
  // and errors that are about the server name it.
  absl::Status Explain(const grpc::Status& status) const;

  std::shared_ptr<const Replica> replica;
  std::shared_ptr<const Credentials> credentials;
  size_t connection = 0;
  grpc_connectivity_state state = GRPC_CHANNEL_IDLE;  // When the route was picked.
  bool premature = false;  // It is still connecting, and another replica may do so sooner.
  bool trial = false;      // Its replica is shunned, and gets this one call.
};

}  // namespace opserve::internal
