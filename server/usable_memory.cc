#include "server/usable_memory.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

namespace opserve {
namespace {

using std::filesystem::path;

// The folders of the groups that hold this process, and of their ancestors: each may set a limit.
std::vector<path> MemoryCgroups(const path& root) {
  std::vector<path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLER:PATH, where v2 names no controller.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const path& part : path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

size_t UsableMemoryBytes(const path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& folder : MemoryCgroups(root)) {
    int64_t limit = 0;  // A missing file, and the word "max", leave it so.
    std::ifstream(folder / "memory.max") >> limit;
    std::ifstream(folder / "memory.limit_in_bytes") >> limit;
    if (limit > 0) bytes = std::min(bytes, limit);
  }
  return static_cast<size_t>(bytes);
}

}  // namespace opserve
