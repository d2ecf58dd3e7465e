// NumPy's files. An input is one, or else a header's text, which gets a file made round it.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "client/cli/elements.h"
#include "client/cli/npy.h"
#include "client/cli/npy_header.h"
#include "tests/fuzz/require.h"

namespace opserve::fuzz {
namespace {

absl::StatusOr<TensorView> Read(std::string_view file) {
  const auto read = [&](void* out, size_t size) {
    size = file.copy(static_cast<char*>(out), size);
    file.remove_prefix(size);
    return size;
  };
  absl::StatusOr<TensorView> tensor = cli::ReadNpy({read, file.size()});
  if (tensor.ok()) {
    Require(tensor->Check().ok(), "the bytes fit the shape");
    cli::Convert(*tensor, DataType::kFp32).IgnoreError();
  } else {
    Require(std::ranges::all_of(tensor.status().message(), absl::ascii_isprint),
            "a refusal is one printable line", tensor.status().ToString());
  }
  return tensor;
}

// Where the file has a byte of the row-major, little-endian tensor.
size_t PlaceOf(size_t byte, const cli::NpyHeader& header) {
  const size_t width = SizeOf(header.type);
  size_t element = byte / width;
  if (header.fortran_order) {
    size_t left = std::exchange(element, 0);
    for (auto length = header.shape.rbegin(); length != header.shape.rend(); ++length) {
      element = element * *length + left % *length;
      left /= *length;
    }
  }
  return element * width + (header.big_endian ? width - 1 - byte % width : byte % width);
}

void CheckHeader(std::string_view text) {
  static const std::string data = [] {
    std::string bytes;
    for (uint32_t i = 0; i < 1 << 14; ++i) bytes += static_cast<char>(i * i * 2654435761 >> 24);
    return bytes;
  }();
  std::string file("\x93NUMPY\3\0", 8);
  for (int shift = 0; shift < 32; shift += 8) file += static_cast<char>(text.size() >> shift);
  const absl::StatusOr<TensorView> tensor = Read(file.append(text).append(data));
  if (!tensor.ok()) return;

  const cli::NpyHeader header = cli::ParseNpyHeader(text).value();
  std::string expected;
  for (size_t i = 0; i < tensor->bytes.size(); ++i) expected += data.at(PlaceOf(i, header));
  Require(std::ranges::equal(tensor->bytes, std::as_bytes(std::span(expected))),
          "the elements are the file's");
  const auto written = cli::ParseNpyHeader(cli::FormatNpyHeader(header.type, header.shape));
  Require(written.ok() && written->type == header.type && written->shape == header.shape,
          "a written header reads back");
}

}  // namespace
}  // namespace opserve::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  input.starts_with('{') ? opserve::fuzz::CheckHeader(input)
                         : opserve::fuzz::Read(input).IgnoreError();
  return 0;
}
