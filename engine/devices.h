// Finds the machine's devices, and chooses those that a server runs.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "engine/backend.h"

namespace opserve {

// Every device that `backend` shows. Never empty: a missing or broken driver gives one entry whose
// `problem` says so.
std::vector<Device> FindDevices(BackendKind backend);

// The same for all back ends.
std::vector<Device> FindAllDevices();

// The devices for `--backend`; no back ends means `auto`.
//  - `auto` is the CPU, and each hardware GPU once, through its fastest API.
//  - A named back end gives its hardware devices, else its first software device, else an error.
// `find` is asked only for the back ends that matter, so that no other driver is loaded.
absl::StatusOr<std::vector<Device>> ChooseDevices(
    std::span<const BackendKind> backends,
    const std::function<std::vector<Device>(BackendKind)>& find = FindDevices);

}  // namespace opserve
