#include "engine/devices.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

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

std::vector<Device> Numbered(std::vector<Device> devices) {
  std::map<BackendKind, int> counts;
  for (Device& device : devices) {
    if (device.hardware) device.number = counts[device.backend]++;
  }
  return devices;
}

bool Names(const std::string& word, const Device& device) {
  constexpr size_t kLongestNumber = 2;  // More digits are a model, such as 4090.
  if (int number = 0; word.size() <= kLongestNumber && absl::SimpleAtoi(word, &number))
    return device.hardware && device.number == number;
  return device.hardware &&
         absl::StrContains(absl::AsciiStrToLower(device.name), absl::AsciiStrToLower(word));
}

}  // namespace

std::vector<Device> FindDevices(BackendKind backend) {
  if (backend == BackendKind::kCpu) return {FindCpu()};
  return Numbered(backend == BackendKind::kOpenCl ? FindOpenClDevices() : FindGlesDevices(backend));
}

std::vector<Device> FindAllDevices() {
  std::vector<Device> devices = Numbered(FindInChildProcesses(kGpuBackends, FindDevices));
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

absl::StatusOr<std::vector<Device>> KeepGpus(std::vector<Device> devices,
                                             std::span<const std::string> wanted) {
  for (const std::string& word : wanted) {
    if (std::ranges::any_of(devices, std::bind_front(Names, word))) continue;
    return Invalid("--gpus: {} is not the number or the name of a usable GPU; see --list-devices",
                   Quote(word));
  }
  std::erase_if(devices, [&](const Device& device) {
    const auto names_it = [&](const std::string& word) { return Names(word, device); };
    return device.hardware && !wanted.empty() && std::ranges::none_of(wanted, names_it);
  });
  return devices;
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
