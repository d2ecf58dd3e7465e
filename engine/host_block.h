// Long-lived host memory, which a device may pin once and then reach directly.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

namespace opserve {

// Thread-safe.
class HostBlock {
 public:
  // Takes over what mmap gave. Another process may change a `shared` mapping at any time.
  HostBlock(std::span<std::byte> mapping, bool shared) : bytes_(mapping), shared_(shared) {}
  ~HostBlock();

  std::span<std::byte> bytes() const { return bytes_; }
  bool shared() const { return shared_; }

  // The last one given is called first.
  void BeforeUnmap(std::function<void()> let_go);

 private:
  const std::span<std::byte> bytes_;
  const bool shared_;
  std::mutex mutex_;
  std::vector<std::function<void()>> holders_;
};

}  // namespace opserve
