#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "engine/budget.h"
#include "engine/sharded.h"
#include "server/call.h"
#include "server/porters.h"
#include "server/turnstile.h"

namespace opserve {

// Receives the calls of some methods: decides who may come in, and keeps track of those who did.
// Thread-safe.
class Reception {
 public:
  struct Door {
    // Gives the room that the call's request is likely to need, or 0 if that does not matter now.
    std::function<absl::StatusOr<size_t>(const Method&, const grpc::ServerContext&)> check;

    // For a call that ends before its handler sees a message.
    std::function<void(const grpc::ServerContext&, const absl::Status&)> on_refusal;
  };

  // The methods of one gRPC service must be neighbours. Unsent answers count against `budget`.
  Reception(std::vector<Method> methods, Budget& budget, Door door);

  // What a caller may send of a call that is not being read. gRPC asks for the rest of a message
  // once it is.
  size_t window_bytes() const;

  void RegisterWith(grpc::ServerBuilder& builder);

  // Once the server has started.
  void Listen(CallQueue& queue);

  size_t TakeBytesReceived();

  // These are for the Warden. The calls last while `visit` runs.
  using Calls = absl::flat_hash_set<Call*>;
  void WithCalls(absl::FunctionRef<void(const Calls&)> visit);
  bool FewCallsLeft();
  bool ManyAnonymousCalls();
  bool AwaitAnyCall(Seconds time);  // False if none has come, or is open, by then.

  // From now on, a stream ends once it has answered what it has read.
  void BeginToStop();

  // True if every request that was read has had its response written, or has lost its caller.
  bool idle() const;

  // After the server's Shutdown: waits for the last call to end.
  void AwaitLastCall() const;

  // The rest is for the calls.

  const Method& method(int index) const { return methods_[index]; }
  const Door& door() const { return door_; }
  Budget& budget() const { return budget_; }
  bool stopping() const { return stopping_; }

  // Each Await is followed by one CallEnded, and an Admit that succeeds by one Dismiss. Admit
  // gives the room that it has promised, which is held until the request has been handled.
  void Await(int method_index, grpc::ServerContext& context, Call::Stream& stream, CallQueue& queue,
             void* tag);
  absl::StatusOr<size_t> Admit(Call& call, const Method& method,
                               const grpc::ServerContext& context);
  void Dismiss(Call& call);
  void EndPromise(size_t bytes) {
    if (bytes > 0) promised_bytes_ -= bytes;
  }
  void CallEnded() { --calls_; }

  void RequestBegan(size_t bytes);
  void RequestEnded() { --traffic_.mine().requests; }

  Porters& porters() { return porters_; }
  Turnstile& turnstile() { return turnstile_; }

 private:
  // Has gRPC hand over each call as a stream of bytes, before any message is read.
  class RawService : public grpc::Service {
   public:
    void Add(const Method& method);
    using grpc::Service::RequestAsyncBidiStreaming;

    int size = 0;
  };

  struct Traffic {
    std::atomic<int> requests;
    std::atomic<size_t> bytes_received;
  };

  struct Place {
    RawService* service;
    int index;
  };

  const std::vector<Method> methods_;
  std::deque<RawService> services_;
  std::vector<Place> places_;  // Of each method.
  Budget& budget_;
  const Door door_;
  const size_t most_calls_;

  std::atomic<bool> stopping_ = false;
  Turnstile turnstile_;
  Sharded<Traffic> traffic_;
  alignas(128) std::atomic<int> calls_ = 0;  // Those that await a caller too.
  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<size_t> promised_bytes_ = 0;
  Calls admitted_;
  size_t anonymous_ = 0;  // Those of open methods, which must not crowd the others out.
  bool any_came_ = false;
  Porters porters_;  // Last, since its threads use the rest.
};

}  // namespace opserve
