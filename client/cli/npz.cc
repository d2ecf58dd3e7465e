#include "client/cli/npz.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "client/annotate.h"
#include "client/cli/npy.h"

namespace opserve::cli {
namespace {

constexpr std::string_view kArchiveSuffix = ".npz";
constexpr std::string_view kMemberSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::Status Damaged(zip_error_t* error) {
  return absl::InvalidArgumentError(
      fmt::format("it cannot be unpacked: {}", zip_error_strerror(error)));
}

absl::StatusOr<Archive> Open(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOENT) return absl::ErrnoToStatus(ENOENT, "cannot read");
  if (code == ZIP_ER_NOZIP) {
    return absl::InvalidArgumentError("it is truncated, or is not a .npz file");
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = Damaged(&error);
  zip_error_fini(&error);
  return status;
}

// As NumPy shows them, in the archive's order.
std::vector<std::string> MemberNames(zip_t* archive) {
  std::vector<std::string> names(static_cast<size_t>(zip_get_num_entries(archive, 0)));
  for (size_t i = 0; i < names.size(); ++i) {
    if (const char* name = zip_get_name(archive, i, 0)) names[i] = name;
    if (names[i].ends_with(kMemberSuffix)) names[i].resize(names[i].size() - kMemberSuffix.size());
  }
  return names;
}

absl::StatusOr<TensorView> ReadMember(zip_t* archive, size_t index) {
  zip_stat_t info;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!file || zip_stat_index(archive, index, 0, &info) != 0)
    return Damaged(zip_get_error(archive));
  const auto read = [&](void* out, size_t size) -> absl::StatusOr<size_t> {
    const zip_int64_t count = zip_fread(file.get(), out, size);
    if (count < 0) return Damaged(zip_file_get_error(file.get()));
    return static_cast<size_t>(count);
  };
  absl::StatusOr<TensorView> tensor = ReadNpy({read, info.size});
  // libzip compares the checksum only when it comes to the end.
  for (std::array<char, 4096> rest{}; tensor.ok();) {
    const absl::StatusOr<size_t> count = read(rest.data(), rest.size());
    if (!count.ok()) return count.status();
    if (*count == 0) break;
  }
  return tensor;
}

absl::StatusOr<TensorView> ReadNpz(const std::string& path, std::optional<std::string_view> member,
                                   std::string_view usual_member) {
  const absl::StatusOr<Archive> archive = Open(path);
  if (!archive.ok()) return archive.status();
  const std::vector<std::string> names = MemberNames(archive->get());
  const std::string_view wanted =
      member.value_or(names.size() == 1 ? std::string_view(names[0]) : usual_member);
  const auto found = std::ranges::find(names, wanted);
  if (found == names.end()) {
    return absl::NotFoundError(
        fmt::format("it has no member {}; name one of [{}], as in {}:MEMBER", wanted,
                    absl::Utf8SafeCHexEscape(absl::StrJoin(names, ", ")), path));
  }
  return ReadMember(archive->get(), static_cast<size_t>(found - names.begin()));
}

}  // namespace

absl::StatusOr<TensorView> ReadArrayFile(const std::string& source, std::string_view usual_member) {
  std::string path = source;
  std::optional<std::string_view> member;
  const size_t suffix = source.rfind(std::string(kArchiveSuffix) + ':');
  if (std::error_code error;
      suffix != std::string::npos && !std::filesystem::exists(source, error)) {
    path.resize(suffix + kArchiveSuffix.size());
    member = std::string_view(source).substr(path.size() + 1);
  }
  if (!path.ends_with(kArchiveSuffix)) return ReadNpy(path);
  absl::StatusOr<TensorView> tensor = ReadNpz(path, member, usual_member);
  if (!tensor.ok()) return internal::Annotate(source, tensor.status());
  return tensor;
}

}  // namespace opserve::cli
