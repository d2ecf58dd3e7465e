#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

namespace opserve::cli {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

using Pieces = std::initializer_list<std::span<const std::byte>>;

// Makes `pieces` the contents of `path`, or else leaves `path` as it was. A symbolic link is
// followed; a pipe or a device is written to, not replaced.
absl::Status WriteFile(const std::string& path, Pieces pieces);

}  // namespace opserve::cli
