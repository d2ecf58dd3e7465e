#include "engine/device_probe.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string>
#include <system_error>
#include <thread>

namespace opserve {
namespace {

// A child's report is kFields strings for each device, each ended by a NUL, and then kEnd.
constexpr size_t kFields = 5;
constexpr std::string_view kEnd = "\x03";

struct Child {
  BackendKind backend;
  pid_t pid = -1;
  int report = -1;
  std::string failure;
};

// It is noexcept so that nothing unwinds into the parent's code.
[[noreturn]] void Report(BackendKind backend, const DeviceFinder& find, int pipe) noexcept {
  std::string text;
  for (const Device& device : find(backend)) {
    for (const char* field :
         {device.name.c_str(), device.hardware ? "1" : "0", device.vendor.c_str(),
          device.driver.c_str(), device.problem.c_str()}) {
      text.append(field).push_back('\0');
    }
  }
  text += kEnd;
  _exit(write(pipe, text.data(), text.size()) < 0 ? 1 : 0);
}

Child Start(BackendKind backend, const DeviceFinder& find) {
  std::array<int, 2> ends = {-1, -1};
  const pid_t pid = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (pid == 0) Report(backend, find, ends[1]);
  Child child = {backend, pid, ends[0]};
  if (pid < 0) child.failure = "cannot start a process: " + std::system_category().message(errno);
  close(ends[1]);
  return child;
}

// Reads until the report is whole or can no longer come, and ends the child.
std::string Collect(Child& child, Clock::time_point deadline) {
  std::string text;
  while (child.failure.empty() && !text.ends_with(kEnd)) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd readable = {.fd = child.report, .events = POLLIN};
    std::array<char, 4096> buffer{};
    const auto timeout = static_cast<int>(std::max<int64_t>(left.count(), 0));
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout)) <= 0) {
      child.failure = "a driver hung while it listed its devices; reinstall or remove it";
    } else if (const ssize_t size = read(child.report, buffer.data(), buffer.size()); size > 0) {
      text.append(buffer.data(), size);
    } else {
      child.failure = "a driver crashed while it listed its devices; reinstall or remove it";
    }
  }
  close(child.report);
  if (child.pid > 0) {
    kill(child.pid, SIGKILL);
    // One that is stuck in the kernel may never die.
    for (int tries = 0; tries < 1000 && waitpid(child.pid, nullptr, WNOHANG) == 0; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return text;
}

}  // namespace

std::vector<Device> FindInChildProcesses(std::span<const BackendKind> backends,
                                         const DeviceFinder& find, std::chrono::seconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  std::vector<Child> children;
  for (const BackendKind backend : backends) children.push_back(Start(backend, find));

  std::vector<Device> devices;
  for (Child& child : children) {
    const BackendKind backend = child.backend;
    const std::vector<std::string> fields = absl::StrSplit(Collect(child, deadline), '\0');
    if (!child.failure.empty()) {
      devices.push_back({.backend = backend, .name = "none", .problem = child.failure});
      continue;
    }
    for (size_t index = 0; index < fields.size() / kFields; ++index) {
      const std::string* field = &fields[index * kFields];
      const auto open = [=, name = field[0]]() -> absl::StatusOr<std::unique_ptr<Backend>> {
        const std::vector<Device> found = find(backend);
        if (index < found.size() && found[index].name.starts_with(name) &&
            found[index].problem.empty()) {
          return found[index].open();
        }
        return absl::UnavailableError("the driver no longer offers the device");
      };
      devices.push_back({backend, field[0], field[1] == "1", field[2], field[3], field[4], open});
    }
  }
  return devices;
}

}  // namespace opserve
