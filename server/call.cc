#include "server/call.h"

#include <algorithm>
#include <ctime>
#include <iterator>
#include <string>
#include <utility>

#include "server/reception.h"

namespace opserve {
namespace {

// Copying one this large would hold up the other calls of the queue.
constexpr size_t kLargeRequestBytes = size_t{2} << 20;

constexpr size_t kSlowBytesPerMicrosecond = 10;

// What an answer holds besides its bytes.
constexpr size_t kAnswerOverhead = 512;

// On the same scale as Clock, up to a few milliseconds behind, and several times as quick to read.
Clock::time_point CoarseNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Clock::time_point(std::chrono::seconds(now.tv_sec) +
                           std::chrono::nanoseconds(now.tv_nsec));
}

Clock::time_point DeadlineOf(const grpc::ServerContext& context) {
  if (context.deadline() == std::chrono::system_clock::time_point::max()) {
    return Clock::time_point::max();
  }
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return Clock::now() + std::min<Clock::duration>(left, std::chrono::years(100));
}

// The two libraries number their codes alike.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace

absl::Status TooManyMessages() {
  return absl::UnavailableError("overloaded: too many messages are arriving at once; retry later");
}

Call::Call(Reception& reception, CallQueue& queue, int method_index)
    : reception_(reception),
      queue_(queue),
      method_index_(method_index),
      method_(reception.method(method_index)) {}

void Call::Await(Reception& reception, CallQueue& queue, int method_index) {
  auto* call = new Call(reception, queue, method_index);
  // gRPC gives this tag back only if the call arrives, and then perhaps first.
  call->context_.AsyncNotifyWhenDone(call->done_.tag());
  ++call->pending_;
  reception.Await(method_index, call->context_, call->stream_, queue, call->arrived_.tag());
}

void Call::Arrived(bool ok, Lock& lock) {
  if (!ok) {  // The server is shutting down.
    --pending_;
    finished_ = true;
    return;
  }
  deadline_ = DeadlineOf(context_);
  checked_ = CoarseNow();
  lock.unlock();
  Await(reception_, queue_, method_index_);
  const absl::StatusOr<size_t> promise = reception_.Admit(*this, method_, context_);
  lock.lock();
  promised_bytes_ = promise.value_or(0);
  absl::Status welcome = promise.status();
  admitted_ = welcome.ok();
  started_ = true;
  if (admitted_ && method_.frequent && reception_.turnstile().engaged()) welcome = JoinTurnstile();
  if (!welcome.ok()) Refuse(welcome);
}

absl::Status Call::JoinTurnstile() {
  using enum Turnstile::Entry;
  const Turnstile::Entry entry = reception_.turnstile().Enter(context_.peer(), queue_, turn_came_);
  if (entry == kRefused) return TooManyMessages();
  has_turn_ = entry != kFree;
  if (entry == kLater) {
    started_ = false;
    ++pending_;
  }
  return absl::OkStatus();
}

void Call::TurnCame(bool /*ok*/, Lock& /*lock*/) { started_ = true; }

void Call::LeaveTurnstile(bool message_was_small) {
  if (std::exchange(has_turn_, false))
    reception_.turnstile().Leave(context_.peer(), message_was_small);
}

// A stream may outlive its token.
void Call::CheckAgain() {
  const Clock::time_point now = CoarseNow();
  if (outcome_ || now < checked_ + std::chrono::seconds(1)) return;
  checked_ = now;
  if (const absl::Status status = reception_.door().check(method_, context_).status(); !status.ok())
    Refuse(status);
}

void Call::Refuse(const absl::Status& status) {
  outcome_ = status;
  reception_.door().on_refusal(context_, status);
}

void Call::Read(bool ok, Lock& lock) {
  LeaveTurnstile(ok && message_.Length() <= reception_.window_bytes());
  reading_since_.reset();
  if (ok && method_.streaming) CheckAgain();
  if (!ok || cancelled_ || outcome_) {
    message_.Clear();
    if (!outcome_) {
      outcome_ = method_.streaming ? absl::OkStatus()
                                   : absl::InvalidArgumentError("the call has no message");
    }
    return;
  }
  Request& request = requests_.emplace_back(*this);
  request.owed_bytes = request.message.Length();
  owed_bytes_ += request.owed_bytes;
  last_was_small_ = request.owed_bytes <= reception_.window_bytes();
  reception_.RequestBegan(request.owed_bytes);
  if (!method_.streaming) outcome_ = absl::OkStatus();

  if (request.owed_bytes >= kLargeRequestBytes) {
    const auto handle = [&method = method_, &reception = reception_, &request,
                         promised = std::exchange(promised_bytes_, 0)] {
      method.handle(request);  // The call may be gone after this.
      reception.EndPromise(promised);
    };
    return reception_.porters().Run(request.owed_bytes, handle);
  }
  handling_ = true;
  lock.unlock();  // The handler may reply at once.
  method_.handle(request);
  lock.lock();
  handling_ = false;
  reception_.EndPromise(std::exchange(promised_bytes_, 0));
}

void Call::Written(bool ok, Lock& /*lock*/) {
  writing_since_.reset();
  if (!requests_.empty()) DropFirstRequest();
  if (!ok) cancelled_ = true;
}

void Call::Done(bool /*ok*/, Lock& /*lock*/) {
  if (context_.IsCancelled()) cancelled_ = true;
}

Call::Request::Request(Call& of) : call(of), share(call.reception_.budget()) {
  message.Swap(&call.message_);
}

grpc::ByteBuffer Call::Request::TakeMessage() {
  grpc::ByteBuffer taken;
  taken.Swap(&message);
  return taken;
}

void Call::Request::Expect(size_t response_bytes) {
  if (response_bytes <= owed_bytes) return;
  const std::lock_guard lock(call.mutex_);
  call.owed_bytes_ += response_bytes - std::exchange(owed_bytes, response_bytes);
}

void Call::Request::Reply(absl::StatusOr<grpc::ByteBuffer> response) {
  Lock lock(call.mutex_);
  answered = true;
  message.Clear();
  if (response.ok()) {
    message.Swap(&*response);
    share.Resize(message.Length() + kAnswerOverhead);
  } else {
    call.outcome_ = response.status();
  }
  call.Advance(std::move(lock));
}

void Call::Advance(Lock lock) {
  if (started_ && !handling_ && !finished_) {
    const auto undeliverable = [this](const Request& request) {
      return request.answered && (cancelled_ || !request.message.Valid());
    };
    while (!writing_since_ && !requests_.empty() && undeliverable(requests_.front()))
      DropFirstRequest();
    StartRead();
    StartWrite();
  }
  if (!finished_ || pending_ > 0) return;
  reception_.EndPromise(promised_bytes_);
  LeaveTurnstile(false);  // It was cancelled before it could read.
  lock.unlock();
  Reception& reception = reception_;
  if (admitted_) reception.Dismiss(*this);
  delete this;
  reception.CallEnded();
}

void Call::StartWrite() {
  if (writing_since_) return;
  const bool first_is_ready = !requests_.empty() && requests_.front().answered;
  finished_ = outcome_ && (requests_.empty() || (!method_.streaming && first_is_ready));
  if (!finished_ && !first_is_ready) return;

  ++pending_;
  writing_since_ = CoarseNow();
  if (requests_.empty()) return stream_.Finish(ToGrpc(*outcome_), written_.tag());
  const grpc::ByteBuffer& response = requests_.front().message;
  if (finished_) return stream_.WriteAndFinish(response, {}, grpc::Status::OK, written_.tag());

  // Answers that are ready share a system call. gRPC never ends a buffered write that also carries
  // the call's headers, or one that no other follows.
  grpc::WriteOptions options;
  const bool more = requests_.size() > 1 && std::next(requests_.begin())->answered;
  if (std::exchange(has_written_, true) && more) options.set_buffer_hint();
  stream_.Write(response, options, written_.tag());
}

void Call::StartRead() {
  if (outcome_ || reading_since_) return;
  if (cancelled_ || (method_.streaming && reception_.stopping())) {
    outcome_ = absl::UnavailableError("the server is stopping");
    return;
  }
  const Budget& budget = reception_.budget();
  if (!requests_.empty() && (requests_.size() >= kMostOwedAnswers || budget.down_to_reserve() ||
                             owed_bytes_ >= std::min(kMostOwedBytes, budget.limit() / 8))) {
    return;
  }
  ++pending_;
  reading_since_ = CoarseNow();
  stream_.Read(&message_, read_.tag());
}

void Call::DropFirstRequest() {
  owed_bytes_ -= requests_.front().owed_bytes;
  requests_.pop_front();
  reception_.RequestEnded();
}

Call::Waits Call::waits() {
  const std::lock_guard lock(mutex_);
  Waits waits = {reading_since_.value_or(Clock::time_point::max()), Clock::time_point::max(),
                 last_was_small_};
  if (writing_since_) {
    const size_t bytes = requests_.empty() ? 0 : requests_.front().share.bytes();
    waits.to_write = *writing_since_ + std::chrono::microseconds(bytes / kSlowBytesPerMicrosecond);
  }
  return waits;
}

void Call::StopReading(const absl::Status& status) {
  Lock lock(mutex_);
  if (!reading_since_ || outcome_) return;
  Refuse(status);
  Advance(std::move(lock));
}

}  // namespace opserve
