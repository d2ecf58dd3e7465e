#include "server/stream_call.h"

#include <algorithm>

namespace opserve {

void StreamCall::Await(CallQueue& owner, const StreamMethod& method) {
  auto* call = new StreamCall(owner, method);
  owner.CallBegan();
  method.request(&call->context_, &call->stream_, owner.queue(), owner.queue(),
                 call->arrived_.tag());
}

void StreamCall::Arrived(bool ok) {
  if (!ok) return Finished(false);  // The server is shutting down.
  Await(owner_, method_);
  deadline_ = DeadlineOf(context_);
  const std::lock_guard lock(mutex_);
  Advance();
}

void StreamCall::Read(bool ok) {
  std::unique_lock lock(mutex_);
  if (ok && !caller_gone_) {
    Answer& answer = answers_.emplace_back();
    owner_.RequestBegan();
    lock.unlock();  // The handler may reply at once.
    const size_t request_bytes = message_.Length();
    const size_t response_bytes = method_.handle(
        message_, deadline_,
        [this, &answer](const grpc::ByteBuffer& response) { Replied(answer, response); });
    lock.lock();
    // The answer is still there: none is dropped until this thread sees a write end.
    answer.bytes = std::max(request_bytes, response_bytes);
    owed_bytes_ += answer.bytes;
  }
  requests_ended_ = !ok;
  reading_ = false;
  Advance();
}

void StreamCall::Replied(Answer& answer, const grpc::ByteBuffer& response) {
  const std::lock_guard lock(mutex_);
  answer.response = response;
  Advance();
}

void StreamCall::Written(bool ok) {
  const std::lock_guard lock(mutex_);
  DropFirstAnswer();
  caller_gone_ = !ok;
  writing_ = false;
  Advance();
}

void StreamCall::Finished(bool /*ok*/) {
  { const std::lock_guard lock(mutex_); }  // The thread that began the finish may still hold it.
  CallQueue& owner = owner_;
  delete this;
  owner.CallEnded();
}

void StreamCall::DropFirstAnswer() {
  owed_bytes_ -= answers_.front().bytes;
  answers_.pop_front();
  owner_.RequestEnded();
}

void StreamCall::Advance() {
  const auto first_is_ready = [this] { return !answers_.empty() && answers_.front().response; };
  while (caller_gone_ && first_is_ready()) DropFirstAnswer();
  if (!writing_ && first_is_ready()) {
    writing_ = true;
    // No buffer hint: gRPC never ends a hinted write that also carries the call's headers.
    stream_.Write(*answers_.front().response, written_.tag());
  }

  if (reading_) return;
  if (requests_ended_ || caller_gone_ || owner_.stopping()) {
    if (!answers_.empty()) return;
    const grpc::Status cut_short(grpc::StatusCode::UNAVAILABLE, "the server is stopping");
    stream_.Finish(requests_ended_ ? grpc::Status::OK : cut_short, finished_.tag());
  } else if (answers_.size() < kMostOwedAnswers && owed_bytes_ < kMostOwedBytes) {
    reading_ = true;
    stream_.Read(&message_, read_.tag());
  }
}

}  // namespace opserve
