// The value types, and conversion between them and float32.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tests/reference/expected.h"

namespace opserve::reference {

enum class Type : uint8_t { kFp32, kFp16, kBf16, kUint8, kInt8, kInt16 };

inline constexpr std::array kTypes = {Type::kFp32,  Type::kFp16, Type::kBf16,
                                      Type::kUint8, Type::kInt8, Type::kInt16};

std::string_view NameOf(Type type);  // "FP32"
constexpr size_t SizeOf(Type type) {
  if (type == Type::kFp32) return 4;
  return type == Type::kUint8 || type == Type::kInt8 ? 1 : 2;
}
constexpr bool IsQuantized(Type type) { return type >= Type::kUint8; }

// An element's bits, zero-extended.
using Code = uint32_t;

struct Encoding {
  Type type = Type::kFp32;
  float scale = 1;  // These two matter only to a quantized type.
  int zero_point = 0;

  bool operator==(const Encoding&) const = default;

  float Decode(Code code) const;

  // Floats round to nearest even. Integers round the float32 quotient, ties away from zero, and
  // saturate; NaN becomes the zero point.
  Code Encode(float real) const;

  // Whether `code` is `real` correctly rounded. Any NaN will do for a NaN, and the quotient by the
  // scale may be exact instead of a float32.
  bool IsEncodingOf(float real, Code code) const;

  // The distance between neighbouring codes near `real`, which an output may add to its error
  // bound. It is 0 for FP32.
  double Step(double real) const;

  // As reference::ErrorShare, with that step added. A saturated integer stands for any number past
  // it.
  double ErrorShare(const Expected& expected, Code code) const;
};

}  // namespace opserve::reference
