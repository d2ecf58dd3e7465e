#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <shared_mutex>
#include <span>
#include <string>

namespace opserve::internal {

class Transport;

// A POSIX shared-memory object, mapped here. It keeps its name until it is destroyed, so that a
// replica that has not seen it, or that has restarted, can be told of it.
class Region {
 public:
  // Registers it with one replica, which shows that it can work. Calls do so with the others.
  static absl::StatusOr<std::shared_ptr<const Region>> Create(
      const std::shared_ptr<Transport>& transport, size_t size);

  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  // Unique, also among other processes.
  const std::string& name() const { return name_; }
  std::string key() const { return '/' + name_; }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  explicit Region(std::shared_ptr<Transport> transport);
  absl::Status Map(size_t size);
  void Unregister() const;

  const std::shared_ptr<Transport> transport_;
  const std::string name_;
  std::span<std::byte> bytes_;
};

// Finds a client's regions by address. Thread-safe.
class RegionIndex {
 public:
  void Add(const std::shared_ptr<const Region>& region);
  void Remove(const Region& region);

  // The region that holds all of `bytes`, or null.
  std::shared_ptr<const Region> Find(std::span<const std::byte> bytes) const;

 private:
  struct Entry {
    uintptr_t end;
    std::weak_ptr<const Region> region;
  };

  mutable std::shared_mutex mutex_;
  std::map<uintptr_t, Entry, std::greater<>> by_start_;
};

}  // namespace opserve::internal
