#pragma once

#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <atomic>
#include <cstdint>

namespace opserve::internal {

// Whether a replica deserves calls. A process that hangs keeps its connections open, so only a
// deadline that passes tells on it. Thread-safe, and only read while all is well.
class Standing {
 public:
  explicit Standing(absl::Duration shun_for) : shun_for_(shun_for) {}

  // A deadline has passed on it.
  void Shun() { until_ = NextTrial(); }

  // It has answered.
  void Restore() {
    if (shunned()) until_ = kNotShunned;
  }

  bool shunned() const { return until_ != kNotShunned; }

  // While it is shunned, true for one caller in each `shun_for`, whose call shows if it is back.
  bool Admit() {
    int64_t until = until_;
    return until == kNotShunned || (absl::GetCurrentTimeNanos() >= until &&
                                    until_.compare_exchange_strong(until, NextTrial()));
  }

 private:
  static constexpr int64_t kNotShunned = 0;

  int64_t NextTrial() const { return absl::ToUnixNanos(absl::Now() + shun_for_); }

  const absl::Duration shun_for_;
  std::atomic<int64_t> until_ = kNotShunned;
};

}  // namespace opserve::internal
