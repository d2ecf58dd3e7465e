#include "client/cli/file.h"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

namespace opserve::cli {
namespace {

namespace fs = std::filesystem;

std::error_code LastError() { return {errno, std::generic_category()}; }

std::error_code WriteAndClose(File file, Pieces pieces) {
  for (const std::span<const std::byte> piece : pieces) {
    if (piece.empty()) continue;
    if (std::fwrite(piece.data(), piece.size(), 1, file.get()) != 1) return LastError();
  }
  return std::fclose(file.release()) == 0 ? std::error_code() : LastError();
}

std::error_code Write(const fs::path& path, Pieces pieces) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    File stream(std::fopen(path.c_str(), "wb"));
    return stream ? WriteAndClose(std::move(stream), pieces) : LastError();
  }

  const fs::path target = fs::weakly_canonical(path, error);
  if (error) return error;
  // Beside the target, because a rename is atomic only within a file system.
  const fs::path draft =
      target.parent_path() / fmt::format(".opserve-{:08x}.part", std::random_device()());
  File file(std::fopen(draft.c_str(), "wbx"));
  if (!file) return LastError();
  if (fs::exists(old)) fs::permissions(draft, old.permissions(), error);
  if (!error) error = WriteAndClose(std::move(file), pieces);
  if (!error) fs::rename(draft, target, error);
  if (error) std::remove(draft.c_str());
  return error;
}

}  // namespace

absl::Status WriteFile(const std::string& path, Pieces pieces) {
  const std::error_code error = Write(path, pieces);
  return error ? absl::ErrnoToStatus(error.value(), "cannot write " + path) : absl::OkStatus();
}

}  // namespace opserve::cli
