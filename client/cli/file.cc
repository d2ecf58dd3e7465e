#include "client/cli/file.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

namespace opserve::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in Linux.

std::error_code LastError() { return {errno, std::generic_category()}; }

absl::Status CannotWrite(const std::string& name, std::error_code error) {
  return absl::ErrnoToStatus(error.value(), "cannot write " + name);
}

bool IsSame(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// It takes any number of writers.
bool IsNull(const Destination& destination) { return destination.target == "/dev/null"; }

bool IsReplaced(const Destination& destination) {
  return !destination.descriptor && (!destination.old || S_ISREG(destination.old->st_mode));
}

// Link by link: fs::canonical stops at one that dangles, and goes through one to a descriptor.
std::error_code FollowLinks(Destination& destination) {
  const fs::path descriptors = fmt::format("/proc/{}/fd", getpid());
  std::error_code error;
  fs::path path = fs::absolute(destination.name, error);
  for (int links = 0; !error && links <= kMostLinks; ++links) {
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) break;
    destination.target = folder / path.filename();
    if (int number = 0;
        folder == descriptors && absl::SimpleAtoi(path.filename().c_str(), &number)) {
      destination.descriptor = number;
      return {};
    }
    if (std::error_code absent; !fs::is_symlink(destination.target, absent)) return {};
    path = folder / fs::read_symlink(destination.target, error);
  }
  return error ? error : std::make_error_code(std::errc::too_many_symbolic_link_levels);
}

std::error_code WriteAndClose(File file, const FileContents& contents) {
  for (const std::span<const std::byte> piece : contents.pieces) {
    if (piece.empty()) continue;
    if (std::fwrite(piece.data(), piece.size(), 1, file.get()) != 1) return LastError();
  }
  // Otherwise a power cut after the rename could leave neither the old contents nor the new.
  const bool replaces = contents.destination.old && IsReplaced(contents.destination);
  if (replaces && (std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0))
    return LastError();
  return std::fclose(file.release()) == 0 ? std::error_code() : LastError();
}

std::error_code WriteThrough(const FileContents& contents) {
  const Destination& to = contents.destination;
  File stream(to.descriptor ? fdopen(dup(*to.descriptor), "wb")
                            : std::fopen(to.name.c_str(), "wb"));
  return stream ? WriteAndClose(std::move(stream), contents) : LastError();
}

// Sets `draft` once there is such a file.
std::error_code WriteDraft(const FileContents& contents, fs::path& draft) {
  const Destination& to = contents.destination;
  // A rename would replace even a file that is read-only.
  if (to.old && access(to.target.c_str(), W_OK) != 0) return LastError();
  // Beside the target, because a rename is atomic only within a file system.
  const fs::path path =
      to.target.parent_path() / fmt::format(".opserve-{:08x}.part", std::random_device()());
  File file(std::fopen(path.c_str(), "wbx"));
  if (!file) return LastError();
  draft = path;
  if (to.old && fchmod(fileno(file.get()), to.old->st_mode & ALLPERMS) != 0) return LastError();
  return WriteAndClose(std::move(file), contents);
}

}  // namespace

absl::StatusOr<Destination> Destination::Of(const std::string& name) {
  Destination destination = {name};
  if (name == "-") {
    destination.descriptor = STDOUT_FILENO;
  } else if (const std::error_code error = FollowLinks(destination)) {
    return CannotWrite(name, error);
  }
  struct stat old = {};
  const std::optional<int> descriptor = destination.descriptor;
  if ((descriptor ? fstat(*descriptor, &old) : stat(name.c_str(), &old)) != 0) {
    if (descriptor || errno != ENOENT) return CannotWrite(name, LastError());
    return destination;
  }
  destination.old = old;
  if (struct stat out{};
      !IsNull(destination) && fstat(STDOUT_FILENO, &out) == 0 && IsSame(old, out)) {
    destination.descriptor = STDOUT_FILENO;
  }
  return destination;
}

bool Destination::is_standard_output() const { return descriptor == STDOUT_FILENO; }

bool Destination::Clashes(const Destination& other) const {
  return !IsNull(*this) && (old && other.old ? IsSame(*old, *other.old) : target == other.target);
}

absl::Status WriteFiles(std::span<const FileContents> files) {
  std::vector<fs::path> drafts(files.size());
  const absl::Cleanup remove_drafts = [&drafts] {
    for (const fs::path& draft : drafts) {
      if (!draft.empty()) std::remove(draft.c_str());
    }
  };
  // Drafts come first, since they can be taken back.
  for (const bool drafting : {true, false}) {
    for (size_t i = 0; i < files.size(); ++i) {
      if (IsReplaced(files[i].destination) != drafting) continue;
      const std::error_code error =
          drafting ? WriteDraft(files[i], drafts[i]) : WriteThrough(files[i]);
      if (error) return CannotWrite(files[i].destination.name, error);
    }
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (drafts[i].empty()) continue;
    const Destination& to = files[i].destination;
    if (std::rename(drafts[i].c_str(), to.target.c_str()) != 0)
      return CannotWrite(to.name, LastError());
    drafts[i].clear();
  }
  return absl::OkStatus();
}

}  // namespace opserve::cli
