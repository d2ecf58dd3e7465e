#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <span>

namespace opserve {

// Keeps the process alive if a mapped file shrinks, or has no room for a page. The first access
// that would raise SIGBUS turns the whole mapping into private zeros, and trips the guard.
class BusGuard {
 public:
  // The guard must go before the mapping does.
  static absl::StatusOr<std::shared_ptr<BusGuard>> Create(std::span<std::byte> mapping);

  struct Slot;
  explicit BusGuard(Slot& slot) : slot_(slot) {}
  BusGuard(const BusGuard&) = delete;
  BusGuard& operator=(const BusGuard&) = delete;
  ~BusGuard();

  bool tripped() const;

 private:
  Slot& slot_;
};

}  // namespace opserve
