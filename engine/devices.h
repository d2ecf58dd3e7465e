// Finds the machine's devices, and chooses those that a server runs.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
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

// Drops the hardware GPUs that none of `wanted` names, by its number or a part of its name. No
// words keep all, and a word that names none is an error.
absl::StatusOr<std::vector<Device>> KeepGpus(std::vector<Device> devices,
                                             std::span<const std::string> wanted);

// Finds and chooses the devices for `--backend`, where no back ends means `auto`. A driver is
// loaded into this process only if its back end is named or one of its devices is opened.
absl::StatusOr<std::vector<Device>> ChooseDevices(std::span<const BackendKind> backends);

}  // namespace opserve
