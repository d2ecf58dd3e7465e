#include "engine/resources.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_split.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

namespace opserve {
namespace {

using std::filesystem::path;

// The folders of the cgroups that hold this process, and of their ancestors: each may set a limit.
std::vector<path> CgroupFolders(const path& root, const std::string& controller) {
  std::vector<path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLERS:PATH, where v2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !absl::c_linear_search(controllers, controller)) continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const path& part : path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

// In both functions, a missing file and the word "max" leave the number at 0, which is no limit.

int UsableCores(const path& root) {
  cpu_set_t affinity{};
  sched_getaffinity(0, sizeof affinity, &affinity);
  int64_t cores = std::max(CPU_COUNT(&affinity), 1);
  for (const path& folder : CgroupFolders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(cores);
}

size_t UsableMemoryBytes(const path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& folder : CgroupFolders(root, "memory")) {
    int64_t limit = 0;
    std::ifstream(folder / "memory.max") >> limit;
    std::ifstream(folder / "memory.limit_in_bytes") >> limit;
    if (limit > 0) bytes = std::min(bytes, limit);
  }
  return static_cast<size_t>(bytes);
}

}  // namespace opserve
