// How much of the machine this process may use, with the limits of its cgroups (v1 or v2) counted.
#pragma once

#include <cstddef>
#include <filesystem>

namespace opserve {

// `root` is the folder that holds proc/ and sys/.
int UsableCores(const std::filesystem::path& root = "/");
size_t UsableMemoryBytes(const std::filesystem::path& root = "/");

}  // namespace opserve
