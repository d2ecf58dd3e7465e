#include "tests/faults/faulty_driver.h"

#include <EGL/egl.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "tests/faults/interpose.h"

namespace opserve::faults {
namespace {

// In memory that child processes share. It starts as zeros.
struct Orders {
  struct Slot {
    std::array<char, 64> function;
    Kind kind;
    std::atomic<int> calls_left;
    std::atomic<bool> struck;
  };

  std::span<Slot> due() { return std::span(slots).first(count); }

  std::array<Slot, 4> slots;
  std::atomic<size_t> count;
  std::atomic<int> healings;
  std::atomic<bool> hide_extensions;
};

Orders& orders = *[] {
  constexpr const char* kVariable = "FAULTY_DRIVER_ORDERS";
  const char* inherited = std::getenv(kVariable);
  const int file = inherited != nullptr ? std::atoi(inherited) : memfd_create("orders", 0);
  setenv(kVariable, std::to_string(file).c_str(), /*replace=*/0);
  void* shared = mmap(nullptr, sizeof(Orders), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (shared == MAP_FAILED || ftruncate(file, sizeof(Orders)) != 0) std::abort();
  return static_cast<Orders*>(shared);
}();

std::mutex mutex;
auto& usage = *new std::map<std::string, Usage>;  // Drivers make calls at exit.

Kind Due(const char* function, std::initializer_list<Kind> kinds) {
  const std::lock_guard lock(mutex);
  if (Usage& use = usage[function]; ++use.calls == 1) use.kinds = kinds;
  for (Orders::Slot& slot : orders.due()) {
    if (std::strcmp(slot.function.data(), function) != 0 || slot.calls_left == 0) continue;
    if (slot.calls_left != Fault::kEveryCall && --slot.calls_left > 0) continue;
    slot.struck = true;
    return slot.kind;
  }
  return Kind::kNone;
}

}  // namespace

void Inject(const Fault& fault) {
  const std::lock_guard lock(mutex);
  Orders::Slot& slot = orders.slots.at(orders.count);
  slot.function.at(fault.function.copy(slot.function.data(), slot.function.size())) = '\0';
  slot.kind = fault.kind;
  slot.calls_left = fault.call;
  slot.struck = false;
  ++orders.count;
}

bool HaveStruck() {
  return std::ranges::all_of(orders.due(), [](const auto& slot) { return slot.struck.load(); });
}

void Heal() {
  orders.count = 0;
  ++orders.healings;
}

void HideExtensions(bool hide) { orders.hide_extensions = hide; }
bool ExtensionsAreHidden() { return orders.hide_extensions; }

std::map<std::string, Usage> TakeUsage() {
  const std::lock_guard lock(mutex);
  return std::exchange(usage, {});
}

Kind Enter(const char* function, std::initializer_list<Kind> kinds) {
  const int healings = orders.healings;
  const Kind kind = Due(function, kinds);
  if (kind != Kind::kHang) return kind;
  while (orders.healings == healings) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return Kind::kNone;
}

void* FindReal(const char* name) {
  void* const found = dlsym(RTLD_NEXT, name);
  return found != nullptr ? found : reinterpret_cast<void*>(REAL(eglGetProcAddress)(name));
}

}  // namespace opserve::faults
