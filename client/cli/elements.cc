#include "client/cli/elements.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

namespace opserve::cli {
namespace {

// Calls `visit` with a value of the type that holds one element.
template <typename Visitor>
auto WithElementType(DataType type, Visitor visit) {
  // clang-format off
  switch (type) {
    case DataType::kBool:
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kFp16: return visit(Float16{});
    case DataType::kBf16: return visit(BFloat16{});
    case DataType::kFp32: return visit(float{});
    case DataType::kFp64: break;
  }
  // clang-format on
  return visit(double{});
}

// Both 16-bit formats are a sign, an exponent and a fraction; they differ in where they split.
template <typename Half>
struct HalfFormat {
  static constexpr int kFractionBits = std::is_same_v<Half, Float16> ? 10 : 7;
  static constexpr int kMinExponent = std::is_same_v<Half, Float16> ? -14 : -126;
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = 0x7fff >> kFractionBits << kFractionBits;

  static float Decode(Half half) {
    const int magnitude = half.bits & ~kSign;
    if (magnitude > kInfinity) return std::numeric_limits<float>::quiet_NaN();
    const int binade = std::max(magnitude >> kFractionBits, 1) - 1;  // Subnormals share the first.
    const float value = magnitude == kInfinity
                            ? std::numeric_limits<float>::infinity()
                            : std::ldexp(static_cast<float>(magnitude - (binade << kFractionBits)),
                                         binade + kMinExponent - kFractionBits);
    return (half.bits & kSign) != 0 ? -value : value;
  }

  static Half Encode(double value) {
    int magnitude = std::isnan(value) ? kInfinity | 1 << (kFractionBits - 1) : kInfinity;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), kMinExponent);
      // A significand that rounds up to 2 carries into the exponent, as it should.
      const auto significand =
          static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent)));
      magnitude = std::min(((exponent - kMinExponent) << kFractionBits) + significand, kInfinity);
    }
    return {static_cast<uint16_t>(std::signbit(value) ? magnitude | kSign : magnitude)};
  }
};

template <typename T>
auto AsNumber(T element) {
  if constexpr (std::is_arithmetic_v<T>) {
    return element;
  } else {
    return HalfFormat<T>::Decode(element);
  }
}

// False if a T cannot hold `value`.
template <typename T>
bool Store(double value, T& element) {
  if constexpr (std::is_integral_v<T>) {
    // From 2^53 on, a double may be the rounding of some other integer.
    const bool fits = value == std::trunc(value) && std::abs(value) < 0x1p53 &&
                      std::in_range<T>(static_cast<int64_t>(value));
    if (fits) element = static_cast<T>(value);
    return fits;
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      element = static_cast<T>(value);
    } else {
      element = HalfFormat<T>::Encode(value);
    }
    return !std::isinf(AsNumber(element)) || std::isinf(value);
  }
}

void Widen(const TensorView& tensor, size_t first, std::span<double> values) {
  WithElementType(tensor.type, [&]<typename T>(T) {
    const T* elements = reinterpret_cast<const T*>(tensor.bytes.data()) + first;
    for (double& value : values) value = static_cast<double>(AsNumber(*elements++));
  });
}

// Gives the number of values stored, which stops short at one that does not fit.
size_t Narrow(std::span<const double> values, const NewTensor& tensor, size_t first) {
  return WithElementType(tensor.view.type, [&]<typename T>(T) {
    T* elements = reinterpret_cast<T*>(tensor.bytes.data()) + first;
    size_t stored = 0;
    while (stored < values.size() && Store(values[stored], elements[stored])) ++stored;
    return stored;
  });
}

}  // namespace

absl::StatusOr<NewTensor> Allocate(DataType type, std::vector<int64_t> shape) {
  const absl::StatusOr<size_t> size = TensorView::SizeInBytes(type, shape);
  if (!size.ok()) return size.status();
  void* memory = nullptr;
  if (posix_memalign(&memory, getpagesize(), std::max<size_t>(*size, 1)) != 0) {
    return absl::ResourceExhaustedError(fmt::format("no memory for {} bytes", *size));
  }
  madvise(memory, *size, MADV_HUGEPAGE);  // Page faults cost more than reading a large file does.
  const std::shared_ptr<void> owner(memory, std::free);
  const std::span bytes(static_cast<std::byte*>(memory), *size);
  return NewTensor{{.type = type, .shape = std::move(shape), .bytes = bytes, .owner = owner},
                   bytes};
}

absl::StatusOr<TensorView> Convert(const TensorView& tensor, DataType type) {
  if (tensor.type == type) return tensor;
  if (type == DataType::kBool) return absl::InvalidArgumentError("numbers do not convert to BOOL");
  const absl::StatusOr<NewTensor> converted = Allocate(type, tensor.shape);
  if (!converted.ok()) return converted.status();

  std::array<double, 1024> block{};
  const size_t count = tensor.bytes.size() / SizeOf(tensor.type);
  for (size_t first = 0; first < count; first += block.size()) {
    const std::span values(block.data(), std::min(block.size(), count - first));
    Widen(tensor, first, values);
    if (const size_t stored = Narrow(values, *converted, first); stored < values.size()) {
      return absl::InvalidArgumentError(
          fmt::format("element {} is {}, which does not fit {}", first + stored,
                      FormatElement(tensor, first + stored), NameOf(type)));
    }
  }
  return converted->view;
}

std::string FormatElement(const TensorView& tensor, size_t index, int digits) {
  return WithElementType(tensor.type, [&]<typename T>(T) -> std::string {
    const auto number = AsNumber(reinterpret_cast<const T*>(tensor.bytes.data())[index]);
    if constexpr (!std::is_integral_v<T>) {
      if (std::isnan(number)) return "nan";  // Whatever its sign.
      if (digits > 0) return fmt::format("{:.{}g}", number, digits);
    }
    return fmt::format("{}", number);
  });
}

}  // namespace opserve::cli
