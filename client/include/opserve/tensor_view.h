// Tensors as the client sends and receives them.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "opserve/data_type.h"

namespace opserve {

// The bits of an IEEE binary16 number, and of a bfloat16 number.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The protocol's name for the element type T.
template <typename T>
constexpr DataType DataTypeOf() {
  using enum DataType;
  if constexpr (std::is_same_v<T, Float16>) {
    return kFp16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return kBf16;
  } else if constexpr (std::is_same_v<T, float>) {
    return kFp32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFp64;
  } else {
    static_assert(std::is_integral_v<T> && !std::is_same_v<T, bool> && !std::is_same_v<T, char>,
                  "an element is an integer, float, double, Float16 or BFloat16");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? kInt8 : kUint8;
    if (sizeof(T) == 2) return kSigned ? kInt16 : kUint16;
    if (sizeof(T) == 4) return kSigned ? kInt32 : kUint32;
    return kSigned ? kInt64 : kUint64;
  }
}

// What the integers of a tensor stand for: real = (q - zero_point) * scale.
struct Quantization {
  double scale;
  int64_t zero_point;
};

// Row-major elements somewhere in memory. Copying a view never copies the elements.
struct TensorView {
  static constexpr size_t kMaxRank = 8;

  // Views a vector, an array or a span, which must outlive the view.
  template <typename Range>
  static TensorView Of(Range&& values, std::vector<int64_t> shape,
                       std::optional<Quantization> quantization = std::nullopt) {
    const std::span elements(std::forward<Range>(values));  // Refuses a temporary container.
    return {DataTypeOf<typename decltype(elements)::value_type>(), std::move(shape),
            std::as_bytes(elements), quantization, nullptr};
  }

  // The bytes that such a tensor takes. Refuses a rank past kMaxRank, a negative dimension, and a
  // size that overflows.
  static absl::StatusOr<size_t> SizeInBytes(DataType type, std::span<const int64_t> shape);

  // Whether `bytes` has exactly the size that `type` and `shape` call for.
  absl::Status Check() const;

  // The elements; INVALID_ARGUMENT unless they are of type T.
  template <typename T>
  absl::StatusOr<std::span<const T>> Values() const {
    if (absl::Status status = CheckType(DataTypeOf<T>()); !status.ok()) return status;
    return std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  }

  DataType type = DataType::kFp32;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;  // Aligned for `type`.
  std::optional<Quantization> quantization;

  // Keeps `bytes` alive. An input that has one is sent without a copy; it may be read until the
  // library lets go of the owner, which can be after the call has ended.
  std::shared_ptr<const void> owner;

 private:
  absl::Status CheckType(DataType wanted) const;
};

}  // namespace opserve
