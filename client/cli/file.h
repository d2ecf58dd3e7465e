#pragma once

#include <absl/status/statusor.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace opserve::cli {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// Where a name on the command line leads. Symbolic links are followed, even to a file yet to be.
struct Destination {
  // "-" is standard output.
  static absl::StatusOr<Destination> Of(const std::string& name);

  bool is_standard_output() const;

  // True if what is written to one would replace, or run into, what is written to the other.
  bool Clashes(const Destination& other) const;

  std::string name;
  std::filesystem::path target{};
  std::optional<int> descriptor{};   // This process has it open, as with /dev/stdout.
  std::optional<struct stat> old{};  // What is there now.
};

struct FileContents {
  Destination destination;
  std::vector<std::span<const std::byte>> pieces;
};

// Replaces no file until all the contents are written. A pipe, a device or an open descriptor is
// written to, not replaced.
absl::Status WriteFiles(std::span<const FileContents> files);

}  // namespace opserve::cli
