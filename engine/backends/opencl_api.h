// The Khronos bindings, set to OpenCL 1.2, with errors as exceptions. Only engine/backends/opencl_*
// see them, and no exception leaves those files.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <memory>
#include <string>

#include "engine/backends/gpu.h"

namespace opserve {

inline std::string Describe(const cl::Error& error) {
  return fmt::format("{} gave OpenCL error {}", error.what(), error.err());
}

absl::StatusOr<std::unique_ptr<Gpu>> OpenOpenCl(cl_device_id device, bool hardware);

}  // namespace opserve
