#include "tests/conformance/array.h"

#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

namespace opserve::conformance {

Array Array::Blank(Dims shape, Encoding encoding) {
  const size_t bytes =
      std::accumulate(shape.begin(), shape.end(), SizeOf(encoding.type), std::multiplies());
  return {encoding, std::move(shape), std::vector<uint8_t>(bytes)};
}

Array Array::Of(const std::vector<float>& values, Encoding encoding) {
  return Of(values, {std::ssize(values)}, encoding);
}

Array Array::Of(const std::vector<float>& values, Dims shape, Encoding encoding) {
  Array array = Blank(std::move(shape), encoding);
  for (size_t i = 0, size = array.size(); i < size; ++i) array.Set(i, values.at(i));
  return array;
}

Array Array::Filled(Dims shape, float value, Encoding encoding) {
  return Uniform(std::move(shape), value, value, encoding);
}

Array Array::Uniform(Dims shape, float low, float high, Encoding encoding) {
  Array array = Blank(std::move(shape), encoding);
  for (size_t i = 0, size = array.size(); i < size; ++i) array.Set(i, RandomReal(low, high));
  return array;
}

Array Array::Among(Dims shape, const std::vector<float>& values, Encoding encoding) {
  Array array = Blank(std::move(shape), encoding);
  for (size_t i = 0, size = array.size(); i < size; ++i) {
    array.Set(i, values[RandomInteger(0, std::ssize(values) - 1)]);
  }
  return array;
}

Array Array::EveryCode(Encoding encoding) {
  Array array = Blank({int64_t{1} << (8 * SizeOf(encoding.type))}, encoding);
  for (Code code = 0; code < array.size(); ++code) array.SetCode(code, code);
  return array;
}

std::vector<float> Array::Decoded() const {
  std::vector<float> values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = (*this)[i];
  return values;
}

Encoding Typical(Type type) {
  if (type == Type::kUint8) return {type, 0.1F, 131};
  if (type == Type::kInt8) return {type, 0.09F, -5};
  if (type == Type::kInt16) return {type, 0.00037F, 11};
  return {type};
}

Encoding RandomEncoding(Type type) {
  if (!IsQuantized(type)) return {type};
  Encoding encoding = Typical(type);
  encoding.scale *= RandomReal(0.5F, 2);
  encoding.zero_point += static_cast<int>(RandomInteger(-20, 20));
  return encoding;
}

std::vector<float> SpecialFloats() {
  using Limits = std::numeric_limits<float>;
  const std::vector<std::vector<float>> groups = {
      {0, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity()},
      {1e-35F, 1e-20F, 1e-10F, 0x1p-24F, 1e-6F, 1e-4F, 0.01F},    // Cancellation.
      {0.3F, 0.5F, 0.6931472F, 1, 1.702F, 2, 2.5F, 3, 6, 8},      // Corners.
      {9.011F, 12, 13.24F, 16.636F, 17.33F, 20, 50, 100, 200},    // Saturation.
      {44.36142F, 80.59F, 87.33655F, 88.72284F, 95, 103.97208F},  // The limits of exp.
      {65504, 0x1p23F, 0x1p24F, 0x1p31F, 0x1p32F},                // The limits of other types.
      {7e12F, 0x1p64F, 0x1p126F, 0x1p127F},  // Cubes, squares and reciprocals leave the range.
  };
  std::vector<float> values = {Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::signaling_NaN(),
                               std::bit_cast<float>(0x7F800001), std::bit_cast<float>(0xFFFFFFFF)};
  for (const std::vector<float>& group : groups) {
    for (const float x : group) {
      for (const float near : {std::nextafter(x, 0.0F), x, std::nextafter(x, Limits::infinity())}) {
        values.insert(values.end(), {near, -near});
      }
    }
  }
  return values;
}

std::vector<float> FloatSample(uint32_t count) {
  std::vector<float> values = SpecialFloats();
  const uint32_t stride = (std::numeric_limits<uint32_t>::max() / (count / 2)) | 1;
  for (uint32_t i = 0; i < count / 2; ++i) values.push_back(std::bit_cast<float>(i * stride));
  for (const float reach : {8.0F, 110.0F}) {
    for (uint32_t i = 0; i < count / 4; ++i) {
      values.push_back(std::lerp(-reach, reach, static_cast<float>(4.0 * i / count)));
    }
  }
  return values;
}

std::mt19937& Random() {
  static std::mt19937 generator;
  return generator;
}

float RandomReal(float low, float high) {
  if (low == high) return low;
  const double fraction = static_cast<double>(Random()()) * 0x1p-32;
  return static_cast<float>(low + (double{high} - low) * fraction);
}

int64_t RandomInteger(int64_t lowest, int64_t highest) {
  return std::uniform_int_distribution(lowest, highest)(Random());
}

}  // namespace opserve::conformance
