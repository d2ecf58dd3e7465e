#include "server/forecast.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

constexpr int kRun = 8;
constexpr int kProbeInterval = 96;
constexpr size_t kMostPeers = 4096;

}  // namespace

bool Forecast::overloaded() const {
  const Clock::time_point until = overloaded_until_;
  return until != Clock::time_point::min() && Clock::now() < until;
}

void Forecast::NoteOverload() { overloaded_until_ = Clock::now() + std::chrono::seconds(1); }

void Forecast::NoteNeed(const std::string& peer, size_t bytes) {
  if (peer.starts_with("unix:")) return;  // gRPC gives all such callers one name.
  const std::lock_guard lock(mutex_);
  if (by_peer_.size() == kMostPeers) by_peer_.clear();
  History& history = by_peer_[peer];
  history.least = std::min(history.least, bytes);
  if (++history.noted < kRun) return;
  history.noted = 0;
  history.least_before = std::exchange(history.least, SIZE_MAX);
}

size_t Forecast::LeastNeed(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  const auto found = by_peer_.find(peer);
  if (found == by_peer_.end()) return 0;
  History& history = found->second;
  history.asked = (history.asked + 1) % kProbeInterval;
  return history.asked == 0 ? 0 : std::min(history.least, history.least_before);
}

}  // namespace opserve
