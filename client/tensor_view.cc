#include "opserve/tensor_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace opserve {

absl::StatusOr<size_t> TensorView::SizeInBytes(DataType type, std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        fmt::format("the rank is {}; the limit is {}", shape.size(), kMaxRank));
  }
  auto size = static_cast<ptrdiff_t>(SizeOf(type));
  bool empty = false;
  for (const int64_t length : shape) {
    // A zero does not excuse the other dimensions, so that no product of them can overflow later.
    if (length < 0 || __builtin_mul_overflow(size, std::max<int64_t>(length, 1), &size)) {
      return absl::InvalidArgumentError(
          fmt::format("no tensor can have the shape [{}]", fmt::join(shape, ", ")));
    }
    empty |= length == 0;
  }
  return empty ? 0 : static_cast<size_t>(size);
}

absl::Status TensorView::Check() const {
  const absl::StatusOr<size_t> size = SizeInBytes(type, shape);
  if (!size.ok() || *size == bytes.size()) return size.status();
  return absl::InvalidArgumentError(fmt::format("{} [{}] takes {} bytes, not {}", NameOf(type),
                                                fmt::join(shape, ", "), *size, bytes.size()));
}

absl::Status TensorView::CheckType(DataType wanted) const {
  if (type == wanted) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("the tensor is {}, not {}", NameOf(type), NameOf(wanted)));
}

}  // namespace opserve
