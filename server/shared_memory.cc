#include "server/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <system_error>

#include "engine/status.h"
#include "server/address.h"

namespace opserve {
namespace {

constexpr size_t kMaxNameBytes = 255;

absl::Status CheckSpec(const SharedRegion::Spec& spec) {
  if (spec.name.empty() || spec.name.size() > kMaxNameBytes) {
    return Invalid("a region's name must have 1 to {} bytes", kMaxNameBytes);
  }
  std::string_view word = spec.key;
  if (word.starts_with('/')) word.remove_prefix(1);
  // Semaphores live in the same folder.
  if (word.empty() || word == "." || word == ".." || word.starts_with("sem.") ||
      word.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return Invalid("key {} is not the name of a shared-memory object, such as '/frames'",
                   Quote(spec.key));
  }
  if (spec.size == 0) return Invalid("region {} has a byte_size of 0", Quote(spec.name));
  return absl::OkStatus();
}

absl::Status Cannot(std::string_view verb, const std::string& key) {
  const std::error_code error(errno, std::generic_category());
  const bool passing =
      error == std::errc::too_many_files_open || error == std::errc::not_enough_memory;
  return Error(passing ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
               "the server cannot {} shared-memory object {}: {}{}", verb, Quote(key),
               error.message(), passing ? "; retry later" : "");
}

struct stat StatusOf(int file) {
  struct stat status {};
  fstat(file, &status);
  return status;
}

}  // namespace

absl::StatusOr<std::shared_ptr<SharedRegion>> SharedRegion::Open(Spec spec) {
  RETURN_IF_ERROR(CheckSpec(spec));
  const int file = shm_open(spec.key.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0);
  if (file < 0) return Cannot("open", spec.key);
  auto region = std::make_shared<SharedRegion>(std::move(spec), file);
  RETURN_IF_ERROR(region->Map());
  return region;
}

SharedRegion::~SharedRegion() { close(file_); }

absl::Status SharedRegion::Map() {
  const struct stat status = StatusOf(file_);
  if (!S_ISREG(status.st_mode))
    return Invalid("key {} is not a shared-memory object", Quote(spec_.key));
  const auto object_size = static_cast<uint64_t>(status.st_size);
  if (spec_.offset > object_size || spec_.size > object_size - spec_.offset) {
    return Invalid("{} bytes from offset {} do not fit shared-memory object {}, which has {}",
                   spec_.size, spec_.offset, Quote(spec_.key), object_size);
  }
  object_ = {status.st_dev, status.st_ino};

  const size_t lead = spec_.offset % getpagesize();
  void* data = mmap(nullptr, lead + spec_.size, PROT_READ | PROT_WRITE, MAP_SHARED, file_,
                    static_cast<off_t>(spec_.offset - lead));
  if (data == MAP_FAILED) return Cannot("map", spec_.key);
  block_ = std::make_unique<HostBlock>(std::span(static_cast<std::byte*>(data), lead + spec_.size),
                                       /*shared=*/true);
  ASSIGN_OR_RETURN(std::shared_ptr<BusGuard> guard, BusGuard::Create(block_->bytes()));
  guard_ = guard.get();
  block_->BeforeUnmap([guard]() mutable { guard.reset(); });
  return absl::OkStatus();
}

absl::Status SharedRegion::CheckIntact() const {
  if (!guard_->tripped() &&
      std::cmp_greater_equal(StatusOf(file_).st_size, spec_.offset + spec_.size)) {
    return absl::OkStatus();
  }
  return Invalid(
      "shared-memory object {} of region {} was truncated, or its file system is full; unregister "
      "the region and register it again",
      Quote(spec_.key), Quote(spec_.name));
}

bool SharedRegion::Unlinked() const { return StatusOf(file_).st_nlink == 0; }

absl::Status SharedMemory::CheckAccess(const std::string& peer) const {
  if (!options_.allowed) {
    return Invalid("shared memory is off; start the server with --allow-shared-memory");
  }
  if (IsLocalPeer(peer)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "shared memory is only for callers on the server's host, over loopback or a Unix socket");
}

absl::Status SharedMemory::Register(SharedRegion::Spec spec) {
  ASSIGN_OR_RETURN(std::shared_ptr<SharedRegion> region, SharedRegion::Open(std::move(spec)));
  const std::string& name = region->spec().name;
  Regions dropped;
  const std::lock_guard lock(mutex_);
  if (const auto old = regions_.find(name); old != regions_.end()) {
    // A caller that starts again, with a new object under its old key, need not clean up first.
    if (old->second->spec().key != region->spec().key || !old->second->Unlinked()) {
      return Invalid("region {} is already registered; unregister it first", Quote(name));
    }
    dropped.insert(regions_.extract(old));
  }
  RETURN_IF_ERROR(MakeRoom(region->spec().size, dropped));
  regions_.emplace(name, region);
  return absl::OkStatus();
}

absl::Status SharedMemory::MakeRoom(size_t bytes, Regions& dropped) {
  const auto refusal = [this] {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the limit for shared memory is {} regions and {} bytes; unregister some",
                 options_.max_regions, options_.max_bytes);
  };
  if (bytes > options_.max_bytes) return refusal();
  for (const auto& [name, region] : regions_) bytes += region->spec().size;
  while (regions_.size() >= options_.max_regions || bytes > options_.max_bytes) {
    const auto oldest = std::ranges::min_element(
        regions_, {}, [](const auto& entry) { return entry.second->last_use.load(); });
    if (Clock::now() - oldest->second->last_use.load() < options_.abandoned_after) return refusal();
    bytes -= oldest->second->spec().size;
    dropped.insert(regions_.extract(oldest));
  }
  return absl::OkStatus();
}

void SharedMemory::Unregister(const std::string& name) {
  Regions dropped;
  const std::lock_guard lock(mutex_);
  if (name.empty()) return dropped.swap(regions_);
  dropped.insert(regions_.extract(name));
}

absl::StatusOr<std::shared_ptr<SharedRegion>> SharedMemory::Find(const std::string& name) const {
  const std::shared_lock lock(mutex_);
  const auto found = regions_.find(name);
  if (found == regions_.end())
    return Invalid("shared-memory region {} is not registered", Quote(name));
  found->second->last_use = Clock::now();
  return found->second;
}

std::vector<SharedRegion::Spec> SharedMemory::List() const {
  const std::shared_lock lock(mutex_);
  std::vector<SharedRegion::Spec> specs;
  specs.reserve(regions_.size());
  for (const auto& [name, region] : regions_) specs.push_back(region->spec());
  return specs;
}

}  // namespace opserve
