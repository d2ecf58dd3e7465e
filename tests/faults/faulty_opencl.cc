// Each OpenCL function that the engine calls, and how it may fail.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <atomic>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "tests/faults/interpose.h"

namespace opserve::faults {
namespace {

using enum Kind;

std::atomic<bool> lost = false;  // Until the next context is made.

// A function that makes an object takes the place for its error last.
template <typename Result, typename... Args>
Result Refuse(cl_int error, Args... args) {
  if constexpr (std::is_pointer_v<Result>) {
    if (cl_int* place = std::get<sizeof...(Args) - 1>(std::tuple(args...))) *place = error;
    return nullptr;
  } else {
    return error;
  }
}

// For what needs no context, or outlasts one.
template <typename Result, typename... Args>
Result Anytime(const char* name, Result (*real)(Args...), Args... args) {
  if (name == std::string_view("clCreateContext")) lost = false;
  return Enter(name, {kOutOfMemory}) == kNone ? real(args...)
                                              : Refuse<Result>(CL_OUT_OF_HOST_MEMORY, args...);
}

// OpenCL has no error of its own for a lost device; drivers give this one from then on.
Kind EnterContext(const char* name, std::initializer_list<Kind> kinds) {
  const Kind kind = Enter(name, kinds);
  if (kind == kLostContext) lost = true;
  return lost ? kOutOfMemory : kind;
}

template <typename Result, typename... Args>
Result InContext(const char* name, Result (*real)(Args...), Args... args) {
  return EnterContext(name, {kOutOfMemory}) == kNone ? real(args...)
                                                     : Refuse<Result>(CL_OUT_OF_RESOURCES, args...);
}

template <typename... Args>
cl_int Build(const char* name, cl_int (*real)(Args...), Args... args) {
  const Kind kind = EnterContext(name, {kOutOfMemory, kFailsLater});
  if (kind == kNone) return real(args...);
  return kind == kFailsLater ? CL_BUILD_PROGRAM_FAILURE : CL_OUT_OF_HOST_MEMORY;
}

bool HasFailed(cl_event event) {
  cl_int status = CL_COMPLETE;
  clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status < 0;
}

// A command that fails does not stop its queue, only the commands that name its event.
template <typename... Args>
cl_int Enqueue(const char* name, cl_int (*real)(cl_command_queue, Args...), cl_command_queue queue,
               Args... args) {
  const Kind kind = EnterContext(name, {kOutOfMemory, kFailsLater, kLostContext});
  if (kind == kOutOfMemory) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  const std::tuple all(args...);
  const std::span awaited(std::get<const cl_event*>(all), std::get<sizeof...(Args) - 3>(all));
  if (kind == kNone && std::ranges::none_of(awaited, HasFailed)) return real(queue, args...);
  if (cl_event* event = std::get<cl_event*>(all)) {
    cl_context context = nullptr;
    REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
    *event = clCreateUserEvent(context, nullptr);
    clSetUserEventStatus(*event, CL_OUT_OF_RESOURCES);
  }
  return CL_SUCCESS;
}

// The real device is not lost, so it must be done with the memory before the error frees that.
template <typename... Args>
cl_int Wait(const char* name, cl_int (*real)(Args...), Args... args) {
  const Kind kind = EnterContext(name, {kOutOfMemory, kLostContext});
  const cl_int result = real(args...);
  return kind == kNone ? result : CL_OUT_OF_RESOURCES;
}

}  // namespace
}  // namespace opserve::faults

WRAP(clBuildProgram, 6, Build)
WRAP(clCreateBuffer, 5, InContext)
WRAP(clCreateCommandQueue, 4, InContext)
WRAP(clCreateContext, 6, Anytime)
WRAP(clCreateKernel, 3, InContext)
WRAP(clCreateProgramWithBinary, 7, InContext)
WRAP(clCreateProgramWithSource, 5, InContext)
WRAP(clEnqueueMapBuffer, 10, InContext)
WRAP(clEnqueueNDRangeKernel, 9, Enqueue)
WRAP(clEnqueueReadBuffer, 9, Enqueue)
WRAP(clEnqueueUnmapMemObject, 6, Enqueue)
WRAP(clEnqueueWriteBuffer, 9, Enqueue)
WRAP(clFinish, 1, Wait)
WRAP(clFlush, 1, InContext)
WRAP(clGetCommandQueueInfo, 5, InContext)
WRAP(clGetDeviceIDs, 5, Anytime)
WRAP(clGetDeviceInfo, 5, Anytime)
WRAP(clGetEventProfilingInfo, 5, InContext)
WRAP(clGetKernelWorkGroupInfo, 6, InContext)
WRAP(clGetPlatformIDs, 3, Anytime)
WRAP(clGetPlatformInfo, 5, Anytime)
WRAP(clGetProgramBuildInfo, 6, InContext)
WRAP(clGetProgramInfo, 5, InContext)
WRAP(clReleaseCommandQueue, 1, Anytime)
WRAP(clReleaseContext, 1, Anytime)
WRAP(clReleaseDevice, 1, Anytime)
WRAP(clReleaseEvent, 1, Anytime)
WRAP(clReleaseKernel, 1, Anytime)
WRAP(clReleaseMemObject, 1, Anytime)
WRAP(clReleaseProgram, 1, Anytime)
WRAP(clRetainCommandQueue, 1, InContext)
WRAP(clRetainContext, 1, InContext)
WRAP(clRetainDevice, 1, Anytime)
WRAP(clRetainEvent, 1, InContext)
WRAP(clRetainProgram, 1, InContext)
WRAP(clSetKernelArg, 4, InContext)
WRAP(clWaitForEvents, 2, Wait)
