#include "client/pipe.h"

#include <algorithm>
#include <utility>

#include "client/messages.h"

namespace opserve::internal {

std::shared_ptr<Pipe> Pipe::Open(Route route, Lane& lane) {
  std::shared_ptr<Pipe> pipe(new Pipe(std::move(route), lane));
  if (!lane.Enter(*pipe)) return nullptr;
  const std::lock_guard lock(pipe->mutex_);
  pipe->self_ = pipe;
  pipe->rpc_ = pipe->route_.PrepareStream(kModelStreamInfer, pipe->context_, lane.queue());
  pipe->rpc_->StartCall(&pipe->started_);
  return pipe;
}

Pipe::Pipe(Route route, Lane& lane) : route_(std::move(route)), lane_(lane) {}

bool Pipe::Send(const Errand& errand, Callback done) {
  const std::lock_guard lock(mutex_);
  if (broken_ || retired_) return false;
  unsent_.push_back({errand.message, errand.deadline, std::move(done)});
  Advance();
  return true;
}

void Pipe::Retire() {
  const std::lock_guard lock(mutex_);
  retired_ = true;
  WindDown();
}

void Pipe::Expire(absl::Time now) {
  const auto is_late = [now](const Letter& letter) {
    return letter.done && letter.deadline <= now;
  };
  const std::lock_guard lock(mutex_);
  size_t late = std::erase_if(unsent_, is_late);
  for (Letter& letter : owed_) {
    if (!is_late(letter)) continue;
    letter.done = nullptr;
    ++late;
  }
  if (late == 0) return;
  route_.replica->standing.Shun();
  retired_ = true;
  if (!broken_) Advance();
  WindDown();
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
  if (!ok || owed_.empty()) {
    if (ok) Cancel();  // No later reply could be matched with its request.
    reading_ = false;
    broken_ = true;
    return Advance();
  }
  const Callback done = std::move(owed_.front().done);
  owed_.pop_front();
  Reply reply = grpc::ByteBuffer();
  reply->Swap(&reply_);
  rpc_->Read(&reply_, &read_);
  WindDown();
  lock.unlock();
  route_.replica->standing.Restore();
  if (done) done(reply, /*sent=*/true);
}

void Pipe::Finished() {
  const std::shared_ptr<Pipe> self = std::move(self_);
  const absl::Status why = route_.Explain(
      status_.ok() ? grpc::Status(grpc::StatusCode::UNAVAILABLE, "the server ended the stream")
                   : status_);
  std::unique_lock lock(mutex_);
  const std::deque<Letter> owed = std::exchange(owed_, {});
  const std::deque<Letter> unsent = std::exchange(unsent_, {});
  lock.unlock();
  for (const Letter& letter : owed) {
    if (letter.done) letter.done(why, /*sent=*/true);
  }
  for (const Letter& letter : unsent) letter.done(why, /*sent=*/false);
  lane_.Leave(*this);
}

void Pipe::Advance() {
  if (writing_) return;
  if (broken_) {
    if (!reading_) rpc_->Finish(&status_, &finished_);
  } else if (unsent_.size() == 1 && !owed_.empty() && Lane::Current() == &lane_) {
    // Replies come in bursts, and the callback of each may send. One system call can take them all.
    if (!std::exchange(flush_due_, true)) lane_.WhenIdle([self = self_] { self->Flush(); });
  } else if (!unsent_.empty()) {
    Write();
  } else if (std::exchange(held_back_, false)) {  // What was to follow has expired.
    writing_ = true;
    rpc_->WritesDone(&written_);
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
  held_back_ = unsent_.size() > 1;
  if (held_back_) options.set_buffer_hint();
  Letter& letter = unsent_.front();
  rpc_->Write(letter.message, options, &written_);
  owed_.push_back({.deadline = letter.deadline, .done = std::move(letter.done)});
  unsent_.pop_front();
}

void Pipe::WindDown() {
  const auto is_awaited = [](const Letter& letter) { return letter.done != nullptr; };
  if (retired_ && unsent_.empty() && std::ranges::none_of(owed_, is_awaited)) Cancel();
}

}  // namespace opserve::internal
