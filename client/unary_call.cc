#include "client/unary_call.h"

#include <absl/random/random.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "client/messages.h"

namespace opserve::internal {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Seconds(1);

// Between looks at replicas that are connecting. gRPC can give notice, but not take that back.
constexpr absl::Duration kConnectionPauseStep = absl::Milliseconds(1);

// Jittered, so that callers who were refused together do not come back together.
absl::Duration PauseAfter(int pauses) {
  return std::min(kFirstPause * std::exp2(pauses), kLongestPause) *
         absl::Uniform(absl::BitGen(), 0.5, 1.0);
}

}  // namespace

Reply UnaryCall::Run(const std::shared_ptr<Transport>& transport, Errand errand) {
  grpc::CompletionQueue queue;
  std::optional<Reply> result;
  Lane& lane = transport->LaneForCall();
  std::unique_ptr<UnaryCall> call(new UnaryCall(transport, lane, queue, std::move(errand),
                                                [&](Reply reply) { result = std::move(reply); }));
  if (!lane.Enter(*call, /*uses_queue=*/false)) return ClientClosed();
  call.release()->Attempt();
  while (!result) RunNextEvent(queue);
  return *std::move(result);
}

void UnaryCall::Launch(const std::shared_ptr<Transport>& transport, Lane& lane, Errand errand,
                       Callback done, const Failure* failure) {
  std::unique_ptr<UnaryCall> call(
      new UnaryCall(transport, lane, lane.queue(), std::move(errand), std::move(done)));
  if (!lane.Enter(*call)) return call->done_(ClientClosed());
  if (failure == nullptr) return call.release()->Attempt();
  call->route_ = failure->route;
  call.release()->Failed(failure->status, failure->sent);
}

UnaryCall::UnaryCall(std::shared_ptr<Transport> transport, Lane& lane, grpc::CompletionQueue& queue,
                     Errand errand, Callback done)
    : transport_(std::move(transport)),
      lane_(lane),
      queue_(queue),
      errand_(std::move(errand)),
      done_(std::move(done)) {}

void UnaryCall::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (exchange_) exchange_->context.TryCancel();
  if (pause_) pause_->Cancel();
}

void UnaryCall::Attempt() {
  absl::StatusOr<Route> route =
      transport_->replicas().Pick(lane_.connection(), errand_.reach, tried_);
  if (!route.ok()) {
    if (tried_.empty()) error_ = route.status();
    return absl::IsUnavailable(error_) ? BackOff() : End(error_);
  }
  if (route->premature) return AwaitConnection();
  route_ = *std::move(route);
  // A broken channel fails calls without doing any I/O, so with no lane's thread to poll it, gRPC
  // would advance its attempts to reconnect only every five seconds.
  if (route_.state == GRPC_CHANNEL_TRANSIENT_FAILURE && &queue_ != &lane_.queue()) {
    route_.channel().WaitForConnected(absl::ToChronoTime(absl::Now() + absl::Milliseconds(1)));
  }
  // A call that may have only one try does not spend it on finding out whether the replica is
  // there.
  registering_ = errand_.shared_output && route_.state != GRPC_CHANNEL_READY;
  regions_registered_ = 0;
  Send();
}

void UnaryCall::Send() {
  if (in_doubt_.ok() && errand_.deadline <= absl::Now()) {
    return End(Annotate(route_.replica->address.text(), TooLateToSend()));
  }
  std::unique_lock lock(mutex_);
  if (cancelled_) {
    lock.unlock();
    return End(ClientClosed());
  }
  exchange_.emplace();
  if (registering_) {
    route_.Start(kRegisterRegion, EncodeRegistration(*errand_.regions[regions_registered_]),
                 errand_.deadline, *exchange_, queue_, &received_);
  } else {
    route_.Start(errand_.method, errand_.message, errand_.deadline, *exchange_, queue_, &received_);
  }
}

void UnaryCall::Received() {
  std::unique_lock lock(mutex_);  // The thread that sent may still hold it.
  const absl::Status status = cancelled_ ? ClientClosed() : route_.Explain(exchange_->status);
  lock.unlock();
  if (absl::IsDeadlineExceeded(status)) {
    route_.replica->standing.Shun();
  } else if (!absl::IsUnavailable(status)) {
    route_.replica->standing.Restore();
  }
  if (!in_doubt_.ok() && !absl::IsCancelled(status)) {
    // The process has gone if nothing answers now, or something that did not know the region.
    const bool gone = status.ok() || (absl::IsUnavailable(status) && !IsRefusal(status));
    const absl::Status failure = std::exchange(in_doubt_, absl::OkStatus());
    return gone ? TryAnother(failure) : End(errand_.Abandoned(failure));
  }
  if (!registering_) return status.ok() ? End(exchange_->reply) : Failed(status, /*sent=*/true);
  if (!IsRegistered(status)) return Failed(status, /*sent=*/false);
  registering_ = ++regions_registered_ < errand_.regions.size();
  Send();
}

void UnaryCall::Failed(const absl::Status& status, bool sent) {
  // These two refusals come before the server runs anything.
  if (!registering_ && regions_registered_ == 0 && LacksARegion(status)) {
    registering_ = true;
    return Send();
  }
  if (absl::IsUnauthenticated(status) && transport_->replicas().HasNewerToken(route_)) {
    return Attempt();
  }
  if (!absl::IsUnavailable(status)) return End(status);
  if (sent && errand_.in_place) return End(errand_.Abandoned(status));
  if (!sent || !errand_.shared_output || IsRefusal(status)) return TryAnother(status);
  if (MayStillWrite(status)) return End(errand_.Abandoned(status));
  // The attempt could write after a retry has succeeded, unless its server has died.
  in_doubt_ = status;
  registering_ = true;
  regions_registered_ = 0;
  Send();
}

void UnaryCall::TryAnother(const absl::Status& status) {
  error_ = status;
  tried_.push_back(route_.replica->address.target());
  Attempt();
}

void UnaryCall::AwaitConnection() {
  const absl::Time now = absl::Now();
  if (now >= errand_.deadline) {
    return End(absl::DeadlineExceededError("no replica took a connection in time"));
  }
  connection_pause_ += kConnectionPauseStep;
  PauseUntil(std::min(now + connection_pause_, errand_.deadline));
}

void UnaryCall::BackOff() {
  const absl::Time now = absl::Now();
  if (pauses_ == 0) give_up_ = std::min(errand_.deadline, now + transport_->options().retry_for);
  const absl::Time resume = now + PauseAfter(pauses_++);
  tried_.clear();
  resume < give_up_ ? PauseUntil(resume) : End(error_);
}

void UnaryCall::PauseUntil(absl::Time resume) {
  std::unique_lock lock(mutex_);
  if (cancelled_) {
    lock.unlock();
    return End(ClientClosed());
  }
  pause_.emplace(&queue_, absl::ToChronoTime(resume), &paused_);
}

void UnaryCall::End(Reply reply) {
  { const std::lock_guard lock(mutex_); }  // The thread that began a pause may still hold it.
  lane_.Leave(*this);
  const Callback done = std::move(done_);
  delete this;
  done(std::move(reply));
}

bool UnaryCall::LacksARegion(const absl::Status& status) const {
  return std::ranges::any_of(errand_.regions,
                             [&](const auto& region) { return IsUnregistered(status, *region); });
}

}  // namespace opserve::internal
