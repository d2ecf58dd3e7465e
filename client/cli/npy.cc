#include "client/cli/npy.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <deque>
#include <string_view>
#include <vector>

#include "client/annotate.h"
#include "client/cli/elements.h"
#include "client/cli/file.h"
#include "client/cli/npy_header.h"

namespace opserve::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 20;
constexpr size_t kHeaderAlignment = 64;

absl::Status Truncated(std::string_view part, size_t expected, size_t found) {
  return absl::InvalidArgumentError(fmt::format(
      "it is truncated: {} of the {} bytes of its {} are there", found, expected, part));
}

// Leaves the size of `source` at what remains.
absl::Status Read(ByteSource& source, std::string_view part, void* out, size_t size) {
  const absl::StatusOr<size_t> found = source.read(out, size);
  if (!found.ok()) return found.status();
  if (source.size) *source.size -= std::min(*found, *source.size);
  return *found == size ? absl::OkStatus() : Truncated(part, size, *found);
}

absl::StatusOr<NpyHeader> ReadHeader(ByteSource& source) {
  // The magic, then the major and minor version. A short file is judged by the bytes that it has.
  std::array<char, kMagic.size() + 2> start{};
  std::ranges::copy(kMagic, start.begin());
  absl::Status status = Read(source, "signature", start.data(), start.size());
  const std::string_view signature(start.data(), start.size());
  if (signature.starts_with("PK")) {
    return absl::InvalidArgumentError("it is a zip archive; give it a name that ends in .npz");
  }
  if (!signature.starts_with(kMagic)) return absl::InvalidArgumentError("it is not a .npy file");
  if (!status.ok()) return status;
  const auto version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(
        fmt::format("its .npy version is {}; expected 1, 2 or 3", version));
  }

  uint32_t length = 0;
  status = Read(source, "header length", &length, version == 1 ? 2 : 4);
  if (!status.ok()) return status;
  if (length > kMaxHeaderBytes) {
    return absl::InvalidArgumentError(fmt::format("its header claims {} bytes", length));
  }
  std::string text(length, '\0');
  status = Read(source, "header", text.data(), text.size());
  if (!status.ok()) return status;
  return ParseNpyHeader(text);
}

// Calls `visit` with an array of as many bytes as one element has.
template <typename Visitor>
void WithElementSize(DataType type, Visitor visit) {
  if (SizeOf(type) == 1) return visit(std::array<std::byte, 1>());
  if (SizeOf(type) == 2) return visit(std::array<std::byte, 2>());
  if (SizeOf(type) == 4) return visit(std::array<std::byte, 4>());
  return visit(std::array<std::byte, 8>());
}

void SwapBytes(const NewTensor& tensor) {
  WithElementSize(tensor.view.type, [&]<typename Element>(Element) {
    const std::span elements(reinterpret_cast<Element*>(tensor.bytes.data()),
                             tensor.bytes.size() / sizeof(Element));
    for (Element& element : elements) std::ranges::reverse(element);
  });
}

struct Axis {
  size_t length;
  size_t from_stride;
  size_t to_stride;
};

// Halves the longest axis until a block fits the cache, whatever the strides are.
template <typename Element>
void CopyStrided(const Element* from, Element* to, std::span<Axis> axes, size_t count) {
  constexpr size_t kBlockElements = 1024;
  if (axes.size() == 1) {
    for (size_t i = 0; i < count; ++i) to[i * axes[0].to_stride] = from[i * axes[0].from_stride];
  } else if (count <= kBlockElements) {
    for (size_t i = 0; i < axes[0].length; ++i) {
      CopyStrided(from + i * axes[0].from_stride, to + i * axes[0].to_stride, axes.subspan(1),
                  count / axes[0].length);
    }
  } else {
    Axis& axis = *std::ranges::max_element(axes, {}, &Axis::length);
    const size_t length = axis.length;
    const size_t half = length / 2;
    axis.length = half;
    CopyStrided(from, to, axes, count / length * half);
    axis.length = length - half;
    CopyStrided(from + half * axis.from_stride, to + half * axis.to_stride, axes,
                count / length * (length - half));
    axis.length = length;
  }
}

absl::StatusOr<TensorView> ToRowMajor(const TensorView& column_major) {
  if (column_major.shape.size() < 2 || column_major.bytes.empty()) return column_major;
  const absl::StatusOr<NewTensor> row_major = Allocate(column_major.type, column_major.shape);
  if (!row_major.ok()) return row_major.status();

  const size_t count = column_major.bytes.size() / SizeOf(column_major.type);
  std::vector<Axis> axes;
  size_t before = 1;  // The product of the lengths so far.
  for (const int64_t dimension : column_major.shape) {
    const auto length = static_cast<size_t>(dimension);
    axes.push_back({length, before, count / before / length});
    before *= length;
  }
  WithElementSize(column_major.type, [&]<typename Element>(Element) {
    CopyStrided(reinterpret_cast<const Element*>(column_major.bytes.data()),
                reinterpret_cast<Element*>(row_major->bytes.data()), axes, count);
  });
  return row_major->view;
}

std::string HeaderFor(const TensorView& tensor) {
  // Version 1.0, and two bytes for the length of what follows.
  std::string header = std::string(kMagic) + '\1' + std::string(3, '\0');
  const size_t text_start = header.size();
  header += FormatNpyHeader(tensor.type, tensor.shape);
  header.append(kHeaderAlignment - 1 - header.size() % kHeaderAlignment, ' ').push_back('\n');
  const auto length = static_cast<uint16_t>(header.size() - text_start);
  std::memcpy(&header[text_start - sizeof length], &length, sizeof length);
  return header;
}

}  // namespace

absl::StatusOr<TensorView> ReadNpy(ByteSource source) {
  const absl::StatusOr<NpyHeader> header = ReadHeader(source);
  if (!header.ok()) return header.status();
  const absl::StatusOr<size_t> size = TensorView::SizeInBytes(header->type, header->shape);
  if (!size.ok()) return size.status();
  // A file's size is known before any memory is spent on its header's claim.
  if (source.size && *source.size < *size) return Truncated("data", *size, *source.size);

  const absl::StatusOr<NewTensor> tensor = Allocate(header->type, header->shape);
  if (!tensor.ok()) return tensor.status();
  if (absl::Status status = Read(source, "data", tensor->bytes.data(), *size); !status.ok()) {
    return status;
  }
  if (header->big_endian) SwapBytes(*tensor);
  return header->fortran_order ? ToRowMajor(tensor->view) : tensor->view;
}

absl::StatusOr<TensorView> ReadNpy(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path);
  ByteSource source = {[&](void* out, size_t size) -> absl::StatusOr<size_t> {
    const size_t count = std::fread(out, 1, size, file.get());
    if (std::ferror(file.get()) != 0) return absl::ErrnoToStatus(errno, "cannot read");
    return count;
  }};
  if (struct stat info{}; fstat(fileno(file.get()), &info) == 0 && S_ISREG(info.st_mode)) {
    source.size = static_cast<size_t>(info.st_size);
  }
  absl::StatusOr<TensorView> tensor = ReadNpy(source);
  if (!tensor.ok()) return internal::Annotate(path, tensor.status());
  return tensor;
}

absl::Status WriteNpy(std::span<const std::pair<Destination, TensorView>> arrays) {
  std::deque<std::pair<std::string, TensorView>> parts;  // What `files` points into.
  std::vector<FileContents> files;
  for (const auto& [destination, tensor] : arrays) {
    const absl::StatusOr<TensorView> saved =
        Convert(tensor, tensor.type == DataType::kBf16 ? DataType::kFp32 : tensor.type);
    if (!saved.ok()) return saved.status();
    const auto& [header, data] = parts.emplace_back(HeaderFor(*saved), *saved);
    files.push_back({destination, {std::as_bytes(std::span(header)), data.bytes}});
  }
  return WriteFiles(files);
}

absl::Status WriteNpy(const std::string& path, const TensorView& tensor) {
  const absl::StatusOr<Destination> destination = Destination::Of(path);
  if (!destination.ok()) return destination.status();
  return WriteNpy(std::array{std::pair(*destination, tensor)});
}

}  // namespace opserve::cli
