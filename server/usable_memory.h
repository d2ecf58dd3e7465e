#pragma once

#include <cstddef>
#include <filesystem>

namespace opserve {

// How much memory the process may use: the machine's, or the tightest limit of its control groups,
// v1 or v2. `root` is the folder that holds proc/ and sys/.
size_t UsableMemoryBytes(const std::filesystem::path& root = "/");

}  // namespace opserve
