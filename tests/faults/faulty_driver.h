// A library that stands between a program and its OpenCL, EGL and OpenGL ES drivers, and makes
// calls fail in the ways that their specifications allow. Link it first, or preload it. A child
// process that loads it obeys its parent's orders.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace opserve::faults {

enum class Kind : uint8_t {
  kNone,
  kOutOfMemory,  // The call has no effect, and raises an error.
  kFailsLater,   // It seems to succeed, but its command or its build fails.
  kLostContext,  // It has no effect, nor has any later call in its context.
  kHang,         // It waits for Heal.
};

struct Fault {
  static constexpr int kEveryCall = -1;

  std::string function;
  Kind kind;
  int call = 1;  // Counted from now.
};

// Adds to those that are due, of which there may be a few.
void Inject(const Fault& fault);

// Whether every fault that was injected has happened.
bool HaveStruck();

// Withdraws the faults, and lets calls that hang go on. A lost context stays lost.
void Heal();

// Makes EGL's displays and OpenGL ES offer no extensions.
void HideExtensions(bool hide);

struct Usage {
  int calls = 0;
  std::vector<Kind> kinds;  // How the function can fail.
};

// This process's calls since the last time, by function.
std::map<std::string, Usage> TakeUsage();

}  // namespace opserve::faults
#pragma GCC visibility pop
