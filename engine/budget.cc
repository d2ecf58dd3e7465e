#include "engine/budget.h"

#include <algorithm>
#include <cstdlib>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr size_t kSmall = size_t{256} << 10;

}  // namespace

Budget::Budget(size_t limit)
    : limit_(std::min(limit, size_t{1} << 60)),
      most_gathered_(static_cast<int64_t>(std::min(kSmall, limit / 1024))) {}

size_t Budget::held() const { return std::max<int64_t>(total_ + Gathered(), 0); }

absl::Status Budget::CheckRoom(size_t bytes) const { return CheckRoom(bytes, total_); }

absl::Status Budget::Take(size_t bytes) {
  const auto amount = static_cast<int64_t>(bytes);
  int64_t total = total_;
  do {
    RETURN_IF_ERROR(CheckRoom(bytes, total));
    if (amount <= most_gathered_) return Add(amount), absl::OkStatus();
  } while (!total_.compare_exchange_weak(total, total + amount));
  return absl::OkStatus();
}

absl::Status Budget::CheckRoom(size_t bytes, int64_t total) const {
  const auto fits = [&](int64_t signed_held) {
    const size_t held = std::max<int64_t>(signed_held, 0);
    // One that needs the reserve as well could otherwise never run.
    const bool leaves_reserve = bytes > kSmall && held > reserve();
    return held + bytes + (leaves_reserve ? reserve() + overhead_ : 0) <= limit_;
  };
  if (fits(total) || fits(total + Gathered())) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "overloaded: {} of {} bytes are in flight; retry later", held(), limit_);
}

int64_t Budget::Gathered() const {
  int64_t sum = 0;
  gathered_.ForEach([&](const std::atomic<int64_t>& part) { sum += part; });
  return sum;
}

void Budget::Add(int64_t bytes) {
  if (std::abs(bytes) > most_gathered_) {
    total_ += bytes;
    return;
  }
  std::atomic<int64_t>& mine = gathered_.mine();
  if (std::abs(mine += bytes) > most_gathered_) total_ += mine.exchange(0);
}

}  // namespace opserve
