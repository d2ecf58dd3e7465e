#include "tests/reference/softmax.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/reference/layout.h"

namespace opserve::reference {
namespace {

// Calls `map_row(row of x, row of the result)` for each row along `axis`.
template <typename Out, typename In, typename MapRow>
std::vector<Out> MapRows(std::span<const In> x, std::span<const int64_t> shape, int axis,
                         const MapRow& map_row) {
  const Lines lines(shape, axis);
  std::vector<Out> y(x.size());
  std::vector<Out> result(lines.length);
  for (size_t line = 0; line < lines.count && !x.empty(); ++line) {
    map_row(lines.Read(x, line), result);
    const size_t first = lines.At(line, 0);
    for (size_t i = 0; i < lines.length; ++i) y[first + i * lines.stride] = result[i];
  }
  return y;
}

// A NaN, a +inf, or nothing but -inf puts a NaN into the sum, and so into the whole row.
std::vector<Expected> RealSoftmax(std::span<const float> x, std::span<const int64_t> shape,
                                  int axis, double beta, bool log) {
  return MapRows<Expected>(x, shape, axis, [=](const std::vector<float>& row, auto& y) {
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      y[i].value = std::exp(beta * (row[i] - largest));
      sum += y[i].value;
    }
    const double log_sum = std::log(sum);
    for (size_t i = 0; i < row.size(); ++i) {
      const double value = log ? beta * (row[i] - largest) - log_sum : y[i].value / sum;
      y[i] = {value, kSoftmaxError * std::abs(value) + 1e-35 + (log ? 2e-6 : 0)};
    }
  });
}

using Q0 = gemmlowp::FixedPoint<int32_t, 0>;
using Q5 = gemmlowp::FixedPoint<int32_t, 5>;

// exp(d * beta * scale) in Q0.31, for a difference d <= 0 of two quantized values.
class FixedPointExp {
 public:
  FixedPointExp(double beta, double scale) {
    const double m = std::min(beta * scale * 0x1p26, 0x1p31 - 1);
    double multiplier = std::round(std::frexp(m, &shift_) * 0x1p31);
    if (multiplier == 0x1p31) {
      multiplier /= 2;
      ++shift_;
    }
    multiplier_ = static_cast<int32_t>(multiplier);
  }

  int32_t operator()(int64_t d) const {
    if (d < -((int64_t{31} << 26) >> shift_)) return 0;
    const auto shifted = static_cast<int32_t>(d * (int64_t{1} << shift_));
    const int32_t scaled = gemmlowp::SaturatingRoundingDoublingHighMul(shifted, multiplier_);
    return gemmlowp::exp_on_negative_values(Q5::FromRaw(scaled)).raw();
  }

 private:
  int32_t multiplier_ = 0;
  int shift_ = 0;
};

// Each of `exps` over their sum, in 256ths.
std::vector<int32_t> Normalize(std::vector<int32_t> exps) {
  int64_t wide_sum = 0;
  for (const int32_t e : exps) wide_sum += gemmlowp::RoundingDivideByPOT(e, 12);
  if (wide_sum >= int64_t{1} << 28) return std::vector<int32_t>(exps.size());

  const auto sum = static_cast<uint32_t>(wide_sum);
  const int headroom = std::countl_zero(sum);
  const Q0 fraction = Q0::FromRaw(static_cast<int32_t>((sum << headroom) - (uint32_t{1} << 31)));
  const int32_t reciprocal = gemmlowp::one_over_one_plus_x_for_x_in_0_1(fraction).raw();
  for (int32_t& e : exps) {
    const int32_t product = gemmlowp::SaturatingRoundingDoublingHighMul(reciprocal, e);
    e = std::min(255, gemmlowp::RoundingDivideByPOT(product, 35 - headroom));
  }
  return exps;
}

}  // namespace

std::vector<Expected> Softmax(std::span<const float> x, std::span<const int64_t> shape, int axis,
                              float beta) {
  return RealSoftmax(x, shape, axis, beta, /*log=*/false);
}

std::vector<Expected> LogSoftmax(std::span<const float> x, std::span<const int64_t> shape, int axis,
                                 float beta) {
  return RealSoftmax(x, shape, axis, beta, /*log=*/true);
}

std::vector<uint8_t> FixedPointSoftmax(std::span<const uint8_t> x, const Encoding& encoding,
                                       std::span<const int64_t> shape, int axis, float beta) {
  const bool is_signed = encoding.type == Type::kInt8;
  const FixedPointExp exp(beta, encoding.scale);
  return MapRows<uint8_t>(x, shape, axis, [&](const std::vector<uint8_t>& row, auto& y) {
    std::vector<int32_t> values;
    for (const uint8_t byte : row) values.push_back(is_signed && byte > 127 ? byte - 256 : byte);
    const int32_t largest = *std::max_element(values.begin(), values.end());
    for (int32_t& value : values) value = exp(value - largest);
    values = Normalize(std::move(values));
    for (size_t i = 0; i < row.size(); ++i) {
      y[i] = static_cast<uint8_t>(values[i] - (is_signed ? 128 : 0));
    }
  });
}

}  // namespace opserve::reference
