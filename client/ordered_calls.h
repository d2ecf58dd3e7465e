#pragma once

#include <absl/time/time.h>

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "client/infer_messages.h"
#include "client/pipe.h"
#include "client/transport.h"
#include "opserve/client.h"

namespace opserve::internal {

// What is behind a Stream. Each call gets its first try on a pipe, and any others as a unary call;
// either way it ends in its turn. Its calls keep it alive. Thread-safe.
class OrderedCalls : public std::enable_shared_from_this<OrderedCalls> {
 public:
  explicit OrderedCalls(std::shared_ptr<Transport> transport);
  ~OrderedCalls();

  void Add(const Request& request, Client::Callback done);

 private:
  struct Call;
  class Timer;

  // These three need `mutex_` held. SendOnPipe is false if no pipe can take the call.
  bool SendOnPipe(const std::shared_ptr<Call>& call);
  void LeavePipe();
  void WakeBy(absl::Time deadline);

  static Pipe::Callback ListenerFor(const std::shared_ptr<Call>& call, const Route& route);
  void Replied(const std::shared_ptr<Call>& call, const Route& route, const Reply& reply,
               bool sent);
  void Refused(const Route& route);
  void SendAlone(const std::shared_ptr<Call>& call, const Failure* failure);
  void Expire();

  // Gives `call` its result, unless it has one, and runs the callbacks whose turn has come.
  void Settle(Call& call, absl::StatusOr<Response> result);

  // Runs them, with `delivering_` set. A caller's thread runs only that of its `own` call.
  void Deliver(std::unique_lock<std::mutex>& lock, const Call* own);

  const std::shared_ptr<Transport> transport_;
  Lane& lane_;

  std::mutex mutex_;  // Guards the rest.
  std::deque<std::shared_ptr<Call>> calls_;
  bool delivering_ = false;
  std::shared_ptr<Pipe> pipe_;
  std::vector<std::weak_ptr<Pipe>> pipes_;  // That one, and those before it that have not ended.
  uint64_t version_ = 0;  // Of the replicas, when `pipe_` was last known to be current.
  absl::Time next_move_ = absl::InfinitePast();  // The earliest that a refusal may cause one.
  std::shared_ptr<Timer> timer_;
  absl::Time wake_ = absl::InfiniteFuture();  // No later than any deadline of `calls_`.
};

}  // namespace opserve::internal
