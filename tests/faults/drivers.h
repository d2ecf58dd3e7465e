// The back ends whose drivers the tests break.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "engine/backend_kind.h"
#include "tests/faults/faulty_driver.h"

namespace opserve::faults {

// A back end, and a function that it calls at each step of a device's life.
struct Driver {
  BackendKind backend;
  bool has_extensions;
  const char* open;
  const char* build;
  const char* launch;
  const char* wait;
  const char* close;
};

class DriverTest : public testing::TestWithParam<Driver> {
 protected:
  DriverTest() { HideExtensions(!driver.has_extensions); }
  ~DriverTest() override { Heal(); }

  const Driver& driver = GetParam();
};

// The two OpenGL ES back ends share the code that differs without extensions.
inline auto EachDriver() {
  return testing::Values(Driver{BackendKind::kOpenCl, true, "clCreateContext", "clBuildProgram",
                                "clEnqueueNDRangeKernel", "clWaitForEvents", "clReleaseKernel"},
                         Driver{BackendKind::kGles, true, "eglCreateContext", "glLinkProgram",
                                "glDispatchCompute", "glFinish", "glDeleteProgram"},
                         Driver{BackendKind::kGlesFragment, false, "eglCreateContext",
                                "glLinkProgram", "glDrawArrays", "glFinish", "glDeleteProgram"});
}

inline std::string NameOfDriver(const testing::TestParamInfo<Driver>& info) {
  std::string name(NameOf(info.param.backend));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace opserve::faults
