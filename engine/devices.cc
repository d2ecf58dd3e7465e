#include "engine/devices.h"

#include <algorithm>
#include <array>

#include "engine/backends/cpu_backend.h"
#include "engine/backends/gles_devices.h"
#include "engine/backends/opencl_devices.h"
#include "engine/device_probe.h"
#include "engine/status.h"

namespace opserve {
namespace {

constexpr std::array kGpuBackends = {BackendKind::kOpenCl, BackendKind::kGles,
                                     BackendKind::kGlesFragment};

bool IsUsable(const Device& device) { return device.problem.empty(); }
bool IsUsableGpu(const Device& device) { return device.hardware && IsUsable(device); }

// Drivers do not agree on a card's identity, so a vendor's cards all go through the first driver
// that offers any. That also respects a driver's own way of hiding cards.
void AddGpus(std::span<const Device> found, std::vector<Device>& chosen) {
  for (const Device& device : found) {
    const auto may_be_same_card = [&](const Device& other) {
      const bool same_driver = other.backend == device.backend && other.driver == device.driver;
      return other.hardware && !same_driver &&
             (other.vendor == device.vendor || other.vendor.empty() || device.vendor.empty());
    };
    if (IsUsableGpu(device) && std::ranges::none_of(chosen, may_be_same_card)) {
      chosen.push_back(device);
    }
  }
}

}  // namespace

std::vector<Device> FindDevices(BackendKind backend) {
  if (backend == BackendKind::kCpu) return {FindCpu()};
  return backend == BackendKind::kOpenCl ? FindOpenClDevices() : FindGlesDevices(backend);
}

std::vector<Device> FindAllDevices() {
  std::vector<Device> devices = FindInChildProcesses(kGpuBackends, FindDevices);
  devices.insert(devices.begin(), FindCpu());
  return devices;
}

std::vector<Device> ChooseAutomatically(std::span<const Device> all) {
  std::vector<Device> chosen = {all.front()};
  AddGpus(all, chosen);
  return chosen;
}

absl::StatusOr<std::vector<Device>> ChooseForBackend(std::span<const Device> found) {
  std::vector<Device> chosen;
  AddGpus(found, chosen);
  if (!chosen.empty()) return chosen;
  const auto software = std::ranges::find_if(found, IsUsable);
  if (software != found.end()) return std::vector{*software};
  return Error(absl::StatusCode::kUnavailable, "the {} back end cannot start: {}",
               NameOf(found.front().backend), found.front().problem);
}

absl::StatusOr<std::vector<Device>> ChooseDevices(std::span<const BackendKind> backends) {
  if (backends.empty()) return ChooseAutomatically(FindAllDevices());
  std::vector<Device> chosen;
  for (const BackendKind backend : backends) {
    if (std::ranges::count(chosen, backend, &Device::backend) > 0) continue;
    ASSIGN_OR_RETURN(const std::vector<Device> devices, ChooseForBackend(FindDevices(backend)));
    chosen.insert(chosen.end(), devices.begin(), devices.end());
  }
  return chosen;
}

}  // namespace opserve
