#include "client/region.h"

#include <absl/random/random.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <utility>

#include "client/messages.h"
#include "client/transport.h"
#include "client/unary_call.h"

namespace opserve::internal {
namespace {

// A replica that hangs must not hold up a destructor for long.
constexpr absl::Duration kUnregisterTimeout = absl::Seconds(2);

struct Unregistration final : Activity {
  void Cancel() override {}  // The server would keep the memory.

  Exchange exchange;
  Event ended;
};

uintptr_t StartOf(std::span<const std::byte> bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Region>> Region::Create(
    const std::shared_ptr<Transport>& transport, size_t size) {
  if (size == 0) return absl::InvalidArgumentError("shared memory cannot be empty");
  const std::shared_ptr<Region> region(new Region(transport));
  if (absl::Status status = region->Map(size); !status.ok()) return status;
  const Reply reply =
      UnaryCall::Run(transport, {.method = kRegisterRegion,
                                 .message = EncodeRegistration(*region),
                                 .deadline = absl::Now() + transport->options().timeout,
                                 .reach = ReplicaSet::Reach::kLocal});
  if (!IsRegistered(reply.status())) return reply.status();
  transport->regions().Add(region);
  return region;
}

Region::Region(std::shared_ptr<Transport> transport)
    : transport_(std::move(transport)),
      name_(fmt::format("opserve-{}-{:016x}", getpid(), absl::Uniform<uint64_t>(absl::BitGen()))) {}

Region::~Region() {
  if (bytes_.empty()) return;
  transport_->regions().Remove(*this);
  shm_unlink(key().c_str());
  Unregister();
  munmap(bytes_.data(), bytes_.size());
}

absl::Status Region::Map(size_t size) {
  const auto failure = [size](int error) {
    return absl::ErrnoToStatus(
        error, fmt::format("cannot make {} bytes of shared memory in /dev/shm", size));
  };
  const int file = shm_open(key().c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file < 0) return failure(errno);
  // With ftruncate, a lack of room would show only later, as SIGBUS.
  int error = posix_fallocate(file, 0, static_cast<off_t>(size));
  if (error == 0) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (memory == MAP_FAILED) {
      error = errno;
    } else {
      bytes_ = {static_cast<std::byte*>(memory), size};
    }
  }
  close(file);
  if (error == 0) return absl::OkStatus();
  shm_unlink(key().c_str());
  return failure(error);
}

// A region may outlive its client, so it cannot count on the lanes. But a lane's thread, where the
// last call lets go of it, must not wait.
void Region::Unregister() const {
  grpc::CompletionQueue own_queue;
  int awaited = 0;
  for (const Route& route : transport_->replicas().LocalRoutes()) {
    auto* call = new Unregistration;
    Lane* lane = Lane::Current();
    if (lane != nullptr && !lane->Enter(*call)) lane = nullptr;
    if (lane == nullptr) ++awaited;
    call->ended = [call, lane](bool) {
      if (lane != nullptr) lane->Leave(*call);
      delete call;
    };
    route.Start(kUnregisterRegion, EncodeUnregistration(*this), absl::Now() + kUnregisterTimeout,
                call->exchange, lane != nullptr ? lane->queue() : own_queue, &call->ended);
  }
  for (; awaited > 0; --awaited) RunNextEvent(own_queue);
}

void RegionIndex::Add(const std::shared_ptr<const Region>& region) {
  const uintptr_t start = StartOf(region->bytes());
  const std::lock_guard lock(mutex_);
  by_start_[start] = {start + region->bytes().size(), region};
}

void RegionIndex::Remove(const Region& region) {
  const std::lock_guard lock(mutex_);
  by_start_.erase(StartOf(region.bytes()));
}

std::shared_ptr<const Region> RegionIndex::Find(std::span<const std::byte> bytes) const {
  if (bytes.empty()) return nullptr;
  const std::shared_lock lock(mutex_);
  const auto found = by_start_.lower_bound(StartOf(bytes));
  const bool inside =
      found != by_start_.end() && StartOf(bytes) + bytes.size() <= found->second.end;
  return inside ? found->second.region.lock() : nullptr;
}

}  // namespace opserve::internal
