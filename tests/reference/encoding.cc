#include "tests/reference/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace opserve::reference {
namespace {

// A 16-bit IEEE 754 format, worked in float64 arithmetic rather than with bit tricks.
struct ShortFloat {
  static constexpr Code kSign = 0x8000;

  int fraction_bits;
  int min_exponent;

  Code One() const { return Code{1} << fraction_bits; }
  Code Infinity() const { return kSign - One(); }
  double Largest() const { return Decode(Infinity() - 1); }

  int Exponent(double real) const {
    return std::clamp(std::ilogb(real), min_exponent, 1 - min_exponent);
  }
  double Step(double real) const { return std::ldexp(1, Exponent(real) - fraction_bits); }

  double Decode(Code code) const {
    if (code >= kSign) return -Decode(code - kSign);
    if (code >= Infinity()) return code == Infinity() ? kInfinity : std::nan("");
    const int binade = std::max(static_cast<int>(code / One()) - 1, 0);
    return std::ldexp(code - binade * One(), min_exponent + binade - fraction_bits);
  }

  Code Encode(double real) const {
    if (std::isnan(real)) return Infinity() + One() / 2;
    if (std::signbit(real)) return kSign + Encode(-real);
    const double code = (Exponent(real) - min_exponent) * One() + std::nearbyint(real / Step(real));
    return static_cast<Code>(std::min<double>(code, Infinity()));
  }
};

ShortFloat FormatOf(Type type) {
  return type == Type::kFp16 ? ShortFloat{10, -14} : ShortFloat{7, -126};
}

struct IntegerRange {
  int lowest;
  int highest;

  int size() const { return highest - lowest + 1; }
};

IntegerRange RangeOf(Type type) {
  if (type == Type::kUint8) return {0, 255};
  return type == Type::kInt8 ? IntegerRange{-128, 127} : IntegerRange{-32768, 32767};
}

int IntegerOf(Type type, Code code) {
  const IntegerRange range = RangeOf(type);
  const int q = static_cast<int>(code);
  return q > range.highest ? q - range.size() : q;
}

Code Quantize(const Encoding& encoding, double quotient) {
  const IntegerRange range = RangeOf(encoding.type);
  const double q = (std::isnan(quotient) ? 0 : std::round(quotient)) + encoding.zero_point;
  const int clamped = static_cast<int>(std::clamp<double>(q, range.lowest, range.highest));
  return clamped < 0 ? clamped + range.size() : clamped;
}

}  // namespace

std::string_view NameOf(Type type) {
  constexpr std::array kNames = {"FP32", "FP16", "BF16", "UINT8", "INT8", "INT16"};
  return kNames[static_cast<size_t>(type)];
}

float Encoding::Decode(Code code) const {
  if (type == Type::kFp32) return std::bit_cast<float>(code);
  if (IsQuantized(type)) return static_cast<float>(IntegerOf(type, code) - zero_point) * scale;
  return static_cast<float>(FormatOf(type).Decode(code));
}

Code Encoding::Encode(float real) const {
  if (type == Type::kFp32) return std::bit_cast<Code>(real);
  return IsQuantized(type) ? Quantize(*this, real / scale) : FormatOf(type).Encode(real);
}

bool Encoding::IsEncodingOf(float real, Code code) const {
  if (code == Encode(real)) return true;
  if (IsQuantized(type)) return code == Quantize(*this, double{real} / scale);
  return std::isnan(real) && std::isnan(Decode(code));
}

double Encoding::Step(double real) const {
  if (type == Type::kFp32) return 0;
  return IsQuantized(type) ? scale : FormatOf(type).Step(real);
}

double Encoding::ErrorShare(const Expected& expected, Code code) const {
  double got = Decode(code);
  if (type == Type::kFp32) return reference::ErrorShare(expected, got);

  const Expected widened = {expected.value, expected.tolerance + Step(expected.value)};
  if (!IsQuantized(type)) return reference::ErrorShare(widened, got, FormatOf(type).Largest());

  const int q = IntegerOf(type, code);
  if (std::isnan(expected.value)) return q == zero_point ? 0 : kInfinity;
  if (q == RangeOf(type).highest) got = std::max(got, expected.value);
  if (q == RangeOf(type).lowest) got = std::min(got, expected.value);
  return reference::ErrorShare(widened, got);
}

}  // namespace opserve::reference
