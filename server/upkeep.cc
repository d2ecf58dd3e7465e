#include "server/upkeep.h"

#include <utility>

#include "engine/block_pool.h"
#include "server/heap.h"
#include "server/log.h"

namespace opserve {
namespace {

// Longer than the pauses of a caller who is still at work.
constexpr std::chrono::seconds kIdleTime(15);

// Health checks and a trickle of small requests stay under this in an interval.
constexpr size_t kQuietBytes = size_t{256} << 10;

}  // namespace

void Upkeep::Run() {
  ReloadSecrets();
  GiveMemoryBack();
}

void Upkeep::ReloadSecrets() {
  const absl::Status status = secrets_.Load();
  if (std::exchange(secrets_status_, status) == status) return;
  if (status.ok()) return Log(Severity::kInfo, "The token and TLS files are sound again");
  Log(Severity::kError, "A token or TLS file is unusable, so the earlier one stays in force",
      {{"error", std::string(status.message())}});
}

void Upkeep::GiveMemoryBack() {
  const Clock::time_point now = Clock::now();
  BlockPool::Shared().Trim(now - kIdleTime);
  // Under load the pages would only be faulted in again, and malloc's locks would delay calls.
  if (rpc_.TakeBytesReceived() > kQuietBytes) last_activity_ = now;
  if (now - last_activity_ < kIdleTime) return;
  last_activity_ = Clock::time_point::max();
  KeepFreedMemory(0);
  rpc_.OnEachQueue(TrimOwnHeap);
  TrimHeap();
  KeepFreedMemory(flags_.max_inflight_bytes);
}

}  // namespace opserve
