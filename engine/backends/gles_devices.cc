#include "engine/backends/gles_devices.h"

#include <utility>

#include "engine/backends/gles_gpu.h"
#include "engine/status.h"

namespace opserve {
namespace {

absl::StatusOr<Device> Examine(BackendKind backend, EGLDisplay display) {
  ASSIGN_OR_RETURN(const std::unique_ptr<EglContext> probe, EglContext::Create(display));
  const std::string renderer = GlString(GL_RENDERER);
  const bool hardware = !IsSoftwareRenderer(renderer);
  const bool compute = backend == BackendKind::kGles;
  Device device = {
      .backend = backend,
      .name = fmt::format("{}, ES {}.{}", renderer, GlInteger(GL_MAJOR_VERSION),
                          GlInteger(GL_MINOR_VERSION)),
      .hardware = hardware,
      .vendor = VendorIn(renderer + " " + GlString(GL_VENDOR)),
      .driver = GlString(GL_VENDOR),
      .problem = compute ? ComputeProblem() : "",
      .open = [=]() -> absl::StatusOr<std::unique_ptr<Backend>> {
        ASSIGN_OR_RETURN(std::unique_ptr<EglContext> context, EglContext::Create(display));
        const EglContext& current = *context;
        auto gpu = (compute ? MakeComputeGpu : MakeFragmentGpu)(std::move(context), hardware);
        RETURN_IF_ERROR(current.Check());
        return MakeGpuBackend(std::move(gpu));
      }};
  RETURN_IF_ERROR(probe->Check());
  return device;
}

}  // namespace

std::vector<Device> FindGlesDevices(BackendKind backend) {
  std::vector<Device> found;
  for (EGLDisplay display : FindEglDisplays()) {
    const absl::StatusOr<Device> device = Examine(backend, display);
    found.push_back(device.value_or(Device{.backend = backend,
                                           .name = fmt::format("EGL device {}", found.size()),
                                           .problem = std::string(device.status().message())}));
  }
  if (found.empty()) {
    found.push_back({.backend = backend,
                     .name = "none",
                     .problem =
                         "no EGL driver loads; install your GPU vendor's or Mesa's, and check "
                         "that a file in /usr/share/glvnd/egl_vendor.d names it"});
  }
  return found;
}

}  // namespace opserve
