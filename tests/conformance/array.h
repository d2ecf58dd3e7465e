// Test data, in the references' terms.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "tests/reference/encoding.h"

namespace opserve::conformance {

using reference::Code;
using reference::Encoding;
using reference::Type;
using Dims = std::vector<int64_t>;

struct Array {
  // All bits clear.
  static Array Blank(Dims shape, Encoding encoding = {});

  // `values`, encoded. Without a shape, as a vector.
  static Array Of(const std::vector<float>& values, Encoding encoding = {});
  static Array Of(const std::vector<float>& values, Dims shape, Encoding encoding);

  static Array Filled(Dims shape, float value, Encoding encoding = {});
  static Array Uniform(Dims shape, float low, float high, Encoding encoding = {});

  // Each element is one of `values`, at random.
  static Array Among(Dims shape, const std::vector<float>& values, Encoding encoding = {});

  // Each bit pattern of an 8-bit or 16-bit type, in order.
  static Array EveryCode(Encoding encoding);

  size_t size() const { return bytes.size() / SizeOf(encoding.type); }
  Code code(size_t index) const;
  void SetCode(size_t index, Code code);
  float operator[](size_t index) const { return encoding.Decode(code(index)); }
  void Set(size_t index, float real) { SetCode(index, encoding.Encode(real)); }
  std::vector<float> Decoded() const;

  Encoding encoding;
  Dims shape;
  std::vector<uint8_t> bytes;
};

// Elements are little-endian. These are inline because large tests spend their time here.
inline Code Array::code(size_t index) const {
  const size_t width = SizeOf(encoding.type);
  const uint8_t* at = &bytes[index * width];
  if (width == 1) return at[0];
  if (width == 2) return at[0] | at[1] << 8;
  return at[0] | at[1] << 8 | at[2] << 16 | Code{at[3]} << 24;
}

inline void Array::SetCode(size_t index, Code code) {
  const size_t width = SizeOf(encoding.type);
  uint8_t* at = &bytes[index * width];
  for (size_t i = 0; i < width; ++i) at[i] = static_cast<uint8_t>(code >> (8 * i));
}

// An encoding that covers about [-12, 12]. A quantized one has an inexact scale and an offset.
Encoding Typical(Type type);

// For a quantized type, one near that, with a scale and a zero point of its own.
Encoding RandomEncoding(Type type);

// Values at which formulas change branch, overflow, underflow or cancel, with both signs and their
// neighbours; NaNs too.
std::vector<float> SpecialFloats();

// Those, a grid over the range where exponentials vary, and a strided sample of all bit patterns:
// about `count` values.
std::vector<float> FloatSample(uint32_t count);

// The source of all random data. Each test seeds it, so a test sees the same data when run alone.
std::mt19937& Random();
float RandomReal(float low, float high);
int64_t RandomInteger(int64_t lowest, int64_t highest);

}  // namespace opserve::conformance
