#include "server/bus_guard.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

namespace opserve {

// A signal handler may take no lock, so the guards live in a fixed table of atomics.
struct BusGuard::Slot {
  std::atomic<std::byte*> begin;  // Null while the slot is free.
  std::atomic<size_t> size;
  std::atomic<bool> tripped;
};

namespace {

std::array<BusGuard::Slot, 4096> slots;

void OnBusError(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const auto* const address = static_cast<std::byte*>(info->si_addr);
  for (BusGuard::Slot& slot : slots) {
    std::byte* const begin = slot.begin;
    const size_t size = slot.size;
    if (begin == nullptr || address < begin || address >= begin + size || begin != slot.begin)
      continue;
    slot.tripped = true;
    constexpr int kZeros = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(begin, size, PROT_READ | PROT_WRITE, kZeros, -1, 0) == MAP_FAILED) break;
    errno = saved_errno;
    return;
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

}  // namespace

absl::StatusOr<std::shared_ptr<BusGuard>> BusGuard::Create(std::span<std::byte> mapping) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // Each time, since a driver's compiler may have put a handler of its own there.
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);

  for (Slot& slot : slots) {
    if (slot.begin != nullptr) continue;
    slot.tripped = false;
    slot.size = mapping.size();
    slot.begin = mapping.data();
    return std::make_shared<BusGuard>(slot);
  }
  return absl::UnavailableError("too many regions are still in use; retry later");
}

BusGuard::~BusGuard() { slot_.begin = nullptr; }

bool BusGuard::tripped() const { return slot_.tripped; }

}  // namespace opserve
