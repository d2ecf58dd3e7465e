#include "engine/backends/opencl_devices.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "engine/backends/device_names.h"
#include "engine/backends/opencl_api.h"
#include "engine/status.h"

namespace opserve {
namespace {

Device Unusable(std::string name, std::string problem) {
  return {.backend = BackendKind::kOpenCl, .name = std::move(name), .problem = std::move(problem)};
}

bool IsBefore12(const std::string& version) {
  return std::ranges::any_of(std::array{"OpenCL 1.0", "OpenCL 1.1", "OpenCL C 1.0", "OpenCL C 1.1"},
                             [&](const char* old) { return version.starts_with(old); });
}

std::string TooOld(const std::string& version) {
  return fmt::format("it has {}, and 1.2 is needed; update the driver", version);
}

std::string ProblemWith(const cl::Device& device) {
  if (device.getInfo<CL_DEVICE_AVAILABLE>() == CL_FALSE)
    return "the driver says that it is unavailable";
  if (device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() == CL_FALSE)
    return "the driver has no compiler";
  if (device.getInfo<CL_DEVICE_ENDIAN_LITTLE>() == CL_FALSE) return "it is big-endian";
  const std::string version = device.getInfo<CL_DEVICE_OPENCL_C_VERSION>();
  if (IsBefore12(version)) return TooOld(version);
  if (device.getInfo<CL_DEVICE_PROFILE>() != "FULL_PROFILE") {
    return "its embedded profile need not have infinities or 64-bit integers; use gles";
  }
  if (device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>() < Gpu::kSmallestGroup ||
      device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0] < Gpu::kSmallestGroup) {
    return fmt::format("its work groups hold fewer than {} items", Gpu::kSmallestGroup);
  }
  return "";
}

Device Examine(const cl::Device& device, const std::string& driver) {
  const std::string name(absl::StripAsciiWhitespace(device.getInfo<CL_DEVICE_NAME>()));
  // Mesa's Rusticl can present llvmpipe as a GPU.
  const bool hardware =
      (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0 && !IsSoftwareRenderer(name);
  return {.backend = BackendKind::kOpenCl,
          .name = name,
          .hardware = hardware,
          .vendor = VendorIn(name + " " + device.getInfo<CL_DEVICE_VENDOR>()),
          .driver = driver,
          .problem = ProblemWith(device),
          // The bare id lasts, and a copy of it is no call to a driver that may have failed.
          .open = [id = device(), hardware]() -> absl::StatusOr<std::unique_ptr<Backend>> {
            ASSIGN_OR_RETURN(std::unique_ptr<Gpu> gpu, OpenOpenCl(id, hardware));
            return MakeGpuBackend(std::move(gpu));
          }};
}

void AddDevicesOf(const cl::Platform& platform, std::vector<Device>& found) {
  std::string name = "an unnamed driver";
  try {
    name = platform.getInfo<CL_PLATFORM_NAME>();
    // The bindings would call functions that an older driver lacks.
    if (const std::string version = platform.getInfo<CL_PLATFORM_VERSION>(); IsBefore12(version)) {
      return found.push_back(Unusable(name, TooOld(version)));
    }
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) found.push_back(Examine(device, name));
    if (devices.empty()) {
      found.push_back(Unusable(name,
                               "the driver finds no device; check that this user can open "
                               "the GPU's files in /dev"));
    }
  } catch (const cl::Error& error) {
    found.push_back(Unusable(name, Describe(error) + "; reinstall the driver"));
  }
}

}  // namespace

std::vector<Device> FindOpenClDevices() {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);  // The loader reports having no driver as an error.
  std::vector<cl_platform_id> platforms(count);
  if (clGetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS) platforms.clear();

  std::vector<Device> found;
  for (cl_platform_id platform : platforms) AddDevicesOf(cl::Platform(platform), found);

  // Containers often get NVIDIA's library without the file that registers it.
  std::error_code ignored;
  if (std::filesystem::exists("/dev/nvidiactl", ignored) &&
      std::ranges::none_of(found, [](const Device& device) {
        return VendorIn(device.name + " " + device.driver) == "nvidia";
      })) {
    found.insert(found.begin(),
                 Unusable("NVIDIA GPU",
                          "its OpenCL driver is not registered; write the line "
                          "libnvidia-opencl.so.1 to /etc/OpenCL/vendors/nvidia.icd"));
  }
  if (found.empty()) {
    found.push_back(Unusable("none",
                             "no OpenCL driver loads; install your GPU vendor's, and check "
                             "that a file in /etc/OpenCL/vendors names it"));
  }
  return found;
}

}  // namespace opserve
