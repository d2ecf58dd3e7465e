// The regions of POSIX shared memory that callers have registered.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <shared_mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/host_block.h"
#include "engine/job.h"
#include "server/bus_guard.h"

namespace opserve {

// It stays mapped for as long as anyone holds it. Thread-safe.
class SharedRegion {
 public:
  struct Spec {
    std::string name;
    std::string key;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  static absl::StatusOr<std::shared_ptr<SharedRegion>> Open(Spec spec);

  SharedRegion(Spec spec, int file) : spec_(std::move(spec)), file_(file) {}
  ~SharedRegion();

  const Spec& spec() const { return spec_; }
  HostBlock& block() const { return *block_; }
  std::span<std::byte> bytes() const { return block_->bytes().last(spec_.size); }

  // Several regions may show one object.
  bool SharesObjectWith(const SharedRegion& other) const { return object_ == other.object_; }

  // An error if the object has shrunk. What was read or written since then does not count.
  absl::Status CheckIntact() const;

  // True once the object has lost its name, as when its maker has cleaned up.
  bool Unlinked() const;

  std::atomic<Clock::time_point> last_use = Clock::now();

 private:
  absl::Status Map();

  const Spec spec_;
  const int file_;
  std::pair<dev_t, ino_t> object_;
  std::unique_ptr<HostBlock> block_;
  const BusGuard* guard_ = nullptr;  // The block holds it.
};

// Thread-safe.
class SharedMemory {
 public:
  struct Options {
    bool allowed = false;
    size_t max_regions = 1024;
    size_t max_bytes = SIZE_MAX;
    Seconds abandoned_after{60};  // At a limit, a region that has been idle this long makes room.
  };

  explicit SharedMemory(Options options) : options_(options) {}

  bool allowed() const { return options_.allowed; }

  // Whether the caller that gRPC names `peer` may use the other methods.
  absl::Status CheckAccess(const std::string& peer) const;

  absl::Status Register(SharedRegion::Spec spec);

  // An empty name means all. One that is not registered is no error.
  void Unregister(const std::string& name);

  absl::StatusOr<std::shared_ptr<SharedRegion>> Find(const std::string& name) const;
  std::vector<SharedRegion::Spec> List() const;

 private:
  using Regions = std::map<std::string, std::shared_ptr<SharedRegion>>;

  // Needs the lock. The caller unmaps `dropped` without it.
  absl::Status MakeRoom(size_t bytes, Regions& dropped);

  const Options options_;
  mutable std::shared_mutex mutex_;
  Regions regions_;
};

}  // namespace opserve
