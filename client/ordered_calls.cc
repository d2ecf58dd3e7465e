#include "client/ordered_calls.h"

#include <absl/time/clock.h>
#include <grpcpp/alarm.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "client/annotate.h"
#include "client/unary_call.h"

namespace opserve::internal {

// A call that is under way is settled only on the lane's thread. So once that thread has seen that
// it is not, it may write to the caller's buffers.
struct OrderedCalls::Call {
  std::shared_ptr<OrderedCalls> owner;
  Client::Callback done;
  Inference inference;
  std::atomic<bool> settled = false;
  absl::StatusOr<Response> result;
};

// Runs a task on a lane's thread at a set time, or sooner, with false, if it is cancelled. It keeps
// itself alive until then.
class OrderedCalls::Timer final : public Activity {
 public:
  // Null if the lane is closed.
  static std::shared_ptr<Timer> Set(Lane& lane, absl::Time when, Event task) {
    auto timer = std::make_shared<Timer>();
    if (!lane.Enter(*timer)) return nullptr;
    timer->rang_ = [timer, &lane, task = std::move(task)](bool ok) mutable {
      const std::shared_ptr<Timer> self = std::move(timer);
      task(ok);
      lane.Leave(*self);
    };
    const std::lock_guard lock(timer->mutex_);
    timer->alarm_.emplace(&lane.queue(), absl::ToChronoTime(when), &timer->rang_);
    if (timer->cancelled_) timer->alarm_->Cancel();
    return timer;
  }

  void Cancel() override {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    if (alarm_) alarm_->Cancel();
  }

 private:
  Event rang_;
  std::mutex mutex_;  // Guards the rest.
  bool cancelled_ = false;
  std::optional<grpc::Alarm> alarm_;
};

OrderedCalls::OrderedCalls(std::shared_ptr<Transport> transport)
    : transport_(std::move(transport)), lane_(transport_->NextLane()) {}

OrderedCalls::~OrderedCalls() {
  if (pipe_) pipe_->Cancel();
  if (timer_) timer_->Cancel();
}

void OrderedCalls::Add(const Request& request, Client::Callback done) {
  const auto call = std::make_shared<Call>();
  call->owner = shared_from_this();
  call->done = std::move(done);
  absl::StatusOr<Inference> inference = EncodeRequest(request, *transport_, Carrier::kStream);
  if (inference.ok() && inference->errand.deadline <= absl::Now()) inference = TooLateToSend();
  std::unique_lock lock(mutex_);
  calls_.push_back(call);
  if (!inference.ok()) {
    lock.unlock();
    return Settle(*call, inference.status());
  }
  call->inference = *std::move(inference);
  WakeBy(call->inference.errand.deadline);
  const bool sent = SendOnPipe(call);
  lock.unlock();
  if (!sent) SendAlone(call, nullptr);
}

bool OrderedCalls::SendOnPipe(const std::shared_ptr<Call>& call) {
  ReplicaSet& replicas = transport_->replicas();
  const uint64_t version = replicas.version();
  if (std::exchange(version_, version) != version && pipe_ && !replicas.IsCurrent(pipe_->route())) {
    LeavePipe();
  }

  const Errand& errand = call->inference.errand;
  if (pipe_) {
    if (!pipe_->route().replica->address.is_local() && !errand.regions.empty()) return false;
    if (pipe_->Send(errand, ListenerFor(call, pipe_->route()))) return true;
  }
  absl::StatusOr<Route> route = replicas.PickForStream(lane_.connection(), errand.reach);
  const bool usable = route.ok() && !route->premature;
  pipe_ = usable ? Pipe::Open(*std::move(route), lane_) : nullptr;
  if (!pipe_) return false;
  std::erase_if(pipes_, [](const std::weak_ptr<Pipe>& pipe) { return pipe.expired(); });
  pipes_.push_back(pipe_);
  const bool sent = pipe_->Send(errand, ListenerFor(call, pipe_->route()));
  if (pipe_->route().trial) LeavePipe();
  return sent;
}

void OrderedCalls::LeavePipe() { std::exchange(pipe_, nullptr)->Retire(); }

// It does not keep a call alive past its deadline.
Pipe::Callback OrderedCalls::ListenerFor(const std::shared_ptr<Call>& call, const Route& route) {
  return [weak = std::weak_ptr(call), &route](const Reply& reply, bool sent) {
    if (const auto alive = weak.lock(); alive && !alive->settled) {
      alive->owner->Replied(alive, route, reply, sent);
    }
  };
}

void OrderedCalls::WakeBy(absl::Time deadline) {
  if (deadline >= wake_) return;
  if (timer_) timer_->Cancel();
  wake_ = deadline;
  // A lane that is closed ends the calls anyway.
  timer_ = Timer::Set(lane_, deadline, [weak = weak_from_this()](bool ok) {
    if (const auto alive = weak.lock(); alive && ok) alive->Expire();
  });
}

void OrderedCalls::Replied(const std::shared_ptr<Call>& call, const Route& route,
                           const Reply& reply, bool sent) {
  const Errand& errand = call->inference.errand;
  const absl::Status& broke = reply.status();
  // The server gave up on the pipe, for any one of its calls, and may be running the others.
  if (!broke.ok() && !absl::IsUnavailable(broke) && !absl::IsUnauthenticated(broke) && sent &&
      errand.shared_output) {
    return Settle(*call, errand.Abandoned(Annotate("the stream broke", broke)));
  }
  // One message that is too large breaks the pipe for all. Alone, only that one fails.
  if (absl::IsResourceExhausted(broke)) return SendAlone(call, nullptr);
  absl::StatusOr<Response> response = DecodeStreamResponse(reply, call->inference.buffers);
  if (response.ok()) return Settle(*call, std::move(response));
  if (absl::IsUnavailable(response.status()) && reply.ok()) Refused(route);
  const Failure failure = {route, response.status(), sent};
  SendAlone(call, &failure);
}

// The replica may refuse every call for a while. But so may all of them, and then a stream that
// moved each time would escape their flow control.
void OrderedCalls::Refused(const Route& route) {
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  if (now < next_move_ || !pipe_ || &pipe_->route() != &route) return;
  next_move_ = now + transport_->options().shun_for;
  if (transport_->replicas().size() > 1) LeavePipe();
}

void OrderedCalls::SendAlone(const std::shared_ptr<Call>& call, const Failure* failure) {
  const auto replied = [call](const Reply& reply) {
    if (call->settled) return;
    call->owner->Settle(*call, DecodeResponse(reply, call->inference.buffers));
  };
  UnaryCall::Launch(transport_, lane_, call->inference.errand, replied, failure);
}

void OrderedCalls::Expire() {
  std::vector<std::shared_ptr<Call>> late;
  {
    const std::lock_guard lock(mutex_);
    const absl::Time now = absl::Now();
    absl::Time next = wake_ = absl::InfiniteFuture();
    for (const std::shared_ptr<Call>& call : calls_) {
      const absl::Time deadline = call->inference.errand.deadline;
      if (deadline <= now) {
        late.push_back(call);
      } else {
        next = std::min(next, deadline);
      }
    }
    WakeBy(next);
    for (const std::weak_ptr<Pipe>& pipe : pipes_) {
      if (const auto alive = pipe.lock()) alive->Expire(now);
    }
  }
  for (const std::shared_ptr<Call>& call : late) {
    Settle(*call, absl::DeadlineExceededError("no answer came in time on the stream"));
  }
}

void OrderedCalls::Settle(Call& call, absl::StatusOr<Response> result) {
  std::unique_lock lock(mutex_);
  if (call.settled.exchange(true)) return;
  call.result = std::move(result);
  if (std::exchange(delivering_, true)) return;  // That loop will come to it.
  Deliver(lock, &call);
}

void OrderedCalls::Deliver(std::unique_lock<std::mutex>& lock, const Call* own) {
  const auto leave_to_lane = [this] {
    return Timer::Set(lane_, absl::Now(), [self = shared_from_this()](bool) {
      std::unique_lock relock(self->mutex_);
      self->Deliver(relock, nullptr);
    });
  };
  while (!calls_.empty() && calls_.front()->settled) {
    const bool is_own = calls_.front().get() == std::exchange(own, nullptr);
    if (!is_own && Lane::Current() != &lane_ && leave_to_lane()) return;
    std::shared_ptr<Call> first = std::move(calls_.front());
    calls_.pop_front();
    lock.unlock();
    first->done(std::move(first->result));
    first.reset();
    lock.lock();
  }
  delivering_ = false;
}

}  // namespace opserve::internal
