#pragma once

#include <grpcpp/generic/generic_stub.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "client/errand.h"
#include "client/lane.h"
#include "client/replica.h"

namespace opserve::internal {

// One ModelStreamInfer RPC, on which each message gets one reply, in order. It keeps itself alive
// until it breaks or is cancelled. Thread-safe.
class Pipe final : public Activity {
 public:
  // Runs on the lane's thread. An error is why the pipe broke.
  using Callback = std::function<void(const Reply& reply, bool sent)>;

  // Null if the lane is closed.
  static std::shared_ptr<Pipe> Open(Route route, Lane& lane);

  const Route& route() const { return route_; }

  // False, and `done` is never called, if the pipe has broken or retired.
  [[nodiscard]] bool Send(const Errand& errand, Callback done);

  // Takes no more messages, and ends once no reply is awaited.
  void Retire();

  // Gives up on each errand whose deadline has come by `now`: it is not sent if it has not been,
  // and its callback is never called. If there is one, the pipe retires and its replica is shunned.
  void Expire(absl::Time now);

  void Cancel() override;

 private:
  struct Letter {
    grpc::ByteBuffer message{};  // Until it is written.
    absl::Time deadline;
    Callback done;  // Null once it is given up on.
  };

  Pipe(Route route, Lane& lane);

  void Started(bool ok);
  void Written(bool ok);
  void Read(bool ok);
  void Finished();
  void Flush();

  // With `mutex_` held. Advance sees to the next write or, once broken and idle, asks for the
  // status. WindDown cancels a retired pipe that nobody waits for, so that the server drops its
  // jobs.
  void Advance();
  void Write();
  void WindDown();

  const Route route_;
  Lane& lane_;
  std::shared_ptr<Pipe> self_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> rpc_;
  grpc::ByteBuffer reply_;
  grpc::Status status_;
  Event started_ = [this](bool ok) { Started(ok); };
  Event written_ = [this](bool ok) { Written(ok); };
  Event read_ = [this](bool ok) { Read(ok); };
  Event finished_ = [this](bool) { Finished(); };

  std::mutex mutex_;  // Guards the rest.
  std::deque<Letter> unsent_;
  std::deque<Letter> owed_;  // Sent, and not yet answered.
  bool writing_ = true;      // The headers, at first.
  bool held_back_ = false;   // gRPC keeps the last write until another follows.
  bool reading_ = false;
  bool flush_due_ = false;
  bool retired_ = false;
  bool broken_ = false;
};

}  // namespace opserve::internal
