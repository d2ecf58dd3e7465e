#include "client/pipe.h"

#include <utility>

namespace opserve::internal {

std::shared_ptr<Pipe> Pipe::Open(const char* method, Route route, Lane& lane) {
  std::shared_ptr<Pipe> pipe(new Pipe(std::move(route), lane));
  if (!lane.Enter(*pipe)) return nullptr;
  const std::lock_guard lock(pipe->mutex_);
  pipe->self_ = pipe;
  pipe->rpc_ = pipe->route_.PrepareStream(method, pipe->context_, lane.queue());
  pipe->rpc_->StartCall(&pipe->started_);
  return pipe;
}

Pipe::Pipe(Route route, Lane& lane) : route_(std::move(route)), lane_(lane) {}

bool Pipe::Send(const grpc::ByteBuffer& message, Callback done) {
  const std::lock_guard lock(mutex_);
  if (broken_) return false;
  owed_.push_back(std::move(done));
  unsent_.push_back(message);
  Advance();
  return true;
}

void Pipe::Retire() {
  const std::lock_guard lock(mutex_);
  retired_ = true;
  if (owed_.empty()) Cancel();
}

void Pipe::Cancel() { context_.TryCancel(); }

void Pipe::Started(bool ok) {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  broken_ = !ok;
  reading_ = ok;
  if (ok) rpc_->Read(&reply_, &read_);
  Advance();
}

void Pipe::Written(bool ok) {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  broken_ |= !ok;
  Advance();
}

void Pipe::Read(bool ok) {
  std::unique_lock lock(mutex_);
  const bool expected = owed_.size() > unsent_.size();
  if (!ok || !expected) {
    if (ok) Cancel();  // No later reply could be matched with its request.
    reading_ = false;
    broken_ = true;
    return Advance();
  }
  const Callback done = std::move(owed_.front());
  owed_.pop_front();
  Reply reply = grpc::ByteBuffer();
  reply->Swap(&reply_);
  rpc_->Read(&reply_, &read_);
  if (retired_ && owed_.empty()) Cancel();
  lock.unlock();
  done(reply, /*sent=*/true);
}

void Pipe::Finished() {
  const std::shared_ptr<Pipe> self = std::move(self_);
  const absl::Status why = route_.Explain(
      status_.ok() ? grpc::Status(grpc::StatusCode::UNAVAILABLE, "the server ended the stream")
                   : status_);
  std::unique_lock lock(mutex_);
  std::deque<Callback> owed = std::exchange(owed_, {});
  const size_t unsent = std::exchange(unsent_, {}).size();
  lock.unlock();
  for (; !owed.empty(); owed.pop_front()) owed.front()(why, /*sent=*/owed.size() > unsent);
  lane_.Leave(*this);
}

void Pipe::Advance() {
  if (writing_) return;
  if (broken_) {
    if (!reading_) rpc_->Finish(&status_, &finished_);
  } else if (unsent_.size() == 1 && owed_.size() > 1 && Lane::Current() == &lane_) {
    // Replies come in bursts, and the callback of each may send. One system call can take them all.
    if (!std::exchange(flush_due_, true)) lane_.WhenIdle([self = self_] { self->Flush(); });
  } else if (!unsent_.empty()) {
    Write();
  }
}

void Pipe::Flush() {
  const std::lock_guard lock(mutex_);
  flush_due_ = false;
  if (!writing_ && !broken_ && !unsent_.empty()) Write();
}

void Pipe::Write() {
  writing_ = true;
  grpc::WriteOptions options;
  if (unsent_.size() > 1) options.set_buffer_hint();
  rpc_->Write(unsent_.front(), options, &written_);
  unsent_.pop_front();
}

}  // namespace opserve::internal
