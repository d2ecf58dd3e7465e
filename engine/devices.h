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

// The same for all back ends, the CPU first. The drivers are loaded in child processes, so call it
// before the process has other threads.
std::vector<Device> FindAllDevices();

// `auto`, from FindAllDevices: the CPU, and each hardware GPU once, through its fastest API.
std::vector<Device> ChooseAutomatically(std::span<const Device> all);

// A named back end, from FindDevices: its hardware GPUs, else its first other device, else an
// error.
absl::StatusOr<std::vector<Device>> ChooseForBackend(std::span<const Device> found);

// Finds and chooses the devices for `--backend`, where no back ends means `auto`. A driver is
// loaded into this process only if its back end is named or one of its devices is opened.
absl::StatusOr<std::vector<Device>> ChooseDevices(std::span<const BackendKind> backends);

}  // namespace opserve
