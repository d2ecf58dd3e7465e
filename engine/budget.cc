#include "engine/budget.h"

#include "engine/status.h"

namespace opserve {

absl::Status Budget::Take(size_t bytes) {
  size_t held = held_;
  do {
    RETURN_IF_ERROR(CheckRoom(bytes, held));
  } while (!held_.compare_exchange_weak(held, held + bytes));
  return absl::OkStatus();
}

absl::Status Budget::CheckRoom(size_t bytes, size_t held) const {
  constexpr size_t kSmall = size_t{256} << 10;
  const size_t reserve = limit_ / 16;
  // One that needs the reserve as well could otherwise never run.
  const bool leaves_reserve = bytes > kSmall && held > reserve;
  if (held + bytes + (leaves_reserve ? reserve : 0) <= limit_) return absl::OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "overloaded: {} of {} bytes are in flight; retry later", held, limit_);
}

}  // namespace opserve
