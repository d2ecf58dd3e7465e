#include "engine/devices.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "engine/backends/cpu_backend.h"
#include "engine/backends/opencl_devices.h"
#include "engine/status.h"

namespace opserve {
namespace {

using Finder = std::function<std::vector<Device>(BackendKind)>;

constexpr std::array kGpuBackends = {BackendKind::kOpenCl};

bool IsUsable(const Device& device) { return device.problem.empty(); }
bool IsUsableGpu(const Device& device) { return device.hardware && IsUsable(device); }

// A card whose drivers give no identity may be any card of another API. Using one too few is safer
// than using one twice.
bool MayBeSameCard(const Device& a, const Device& b) {
  if (a.identity.empty() || b.identity.empty()) return a.backend != b.backend;
  return a.identity == b.identity;
}

std::vector<Device> ChooseAutomatically(const Finder& find) {
  std::vector<Device> chosen = find(BackendKind::kCpu);
  for (const BackendKind backend : kGpuBackends) {
    for (Device& device : find(backend)) {
      const auto repeats = [&](const Device& other) {
        return other.hardware && MayBeSameCard(device, other);
      };
      if (IsUsableGpu(device) && std::ranges::none_of(chosen, repeats)) {
        chosen.push_back(std::move(device));
      }
    }
  }
  return chosen;
}

}  // namespace

std::vector<Device> FindDevices(BackendKind backend) {
  if (backend == BackendKind::kCpu) return {FindCpu()};
  if (backend == BackendKind::kOpenCl) return FindOpenClDevices();
  return {{.backend = backend, .name = "none", .problem = "this build lacks the back end"}};
}

std::vector<Device> FindAllDevices() {
  std::vector<Device> devices = FindDevices(BackendKind::kCpu);
  for (const BackendKind backend : kGpuBackends) {
    std::ranges::move(FindDevices(backend), std::back_inserter(devices));
  }
  return devices;
}

absl::StatusOr<std::vector<Device>> ChooseDevices(std::span<const BackendKind> backends,
                                                  const Finder& find) {
  if (backends.empty()) return ChooseAutomatically(find);
  std::vector<Device> chosen;
  for (const BackendKind backend : backends) {
    if (std::ranges::count(chosen, backend, &Device::backend) > 0) continue;
    const std::vector<Device> found = find(backend);
    if (std::ranges::any_of(found, IsUsableGpu)) {
      std::ranges::copy_if(found, std::back_inserter(chosen), IsUsableGpu);
    } else if (const auto software = std::ranges::find_if(found, IsUsable);
               software != found.end()) {
      chosen.push_back(*software);
    } else {
      return Error(absl::StatusCode::kUnavailable, "the {} back end cannot start: {}",
                   NameOf(backend), found.front().problem);
    }
  }
  return chosen;
}

}  // namespace opserve
