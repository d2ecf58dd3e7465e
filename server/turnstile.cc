#include "server/turnstile.h"

#include <algorithm>

namespace opserve {
namespace {

constexpr size_t kMostSmallSenders = 4096;

}  // namespace

Turnstile::Entry Turnstile::Enter(const std::string& peer, CallQueue& queue,
                                  CallQueue::Operation& turn) {
  const std::lock_guard lock(mutex_);
  if (!engaged_) return Entry::kFree;
  if (small_senders_.contains(peer) || (waiting_.empty() && inside_ < places_)) {
    ++inside_;
    return Entry::kNow;
  }
  if (waiting_.size() == most_waiting_) return Entry::kRefused;
  waiting_.push_back({&queue, &turn});
  return Entry::kLater;
}

void Turnstile::Leave(const std::string& peer, bool message_was_small) {
  const std::lock_guard lock(mutex_);
  if (small_senders_.size() == kMostSmallSenders) small_senders_.clear();
  small_senders_.erase(peer);
  if (message_was_small) small_senders_.insert(peer);
  --inside_;
  LetIn();
}

void Turnstile::Narrow(size_t places) {
  const std::lock_guard lock(mutex_);
  places_ = std::max<size_t>(engaged_.exchange(true) ? std::min(places_, places) : places, 1);
}

void Turnstile::Widen() {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) engaged_ = false;
  ++places_;
  LetIn();
}

bool Turnstile::HasWaiting() {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty();
}

void Turnstile::LetIn() {
  for (; !waiting_.empty() && inside_ < places_; waiting_.pop_front()) {
    ++inside_;
    waiting_.front().queue->Post(*waiting_.front().turn);
  }
}

}  // namespace opserve
