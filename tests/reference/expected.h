// A float64 result with its error bound.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace opserve::reference {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kLargestFloat = std::numeric_limits<float>::max();

struct Expected {
  double value = 0;
  double tolerance = 0;
};

// The error of `got` as a share of the tolerance, so up to 1 is right. NaN must meet NaN, and an
// infinity itself. An infinite `got` also stands for any number past `largest`.
inline double ErrorShare(const Expected& expected, double got, double largest = kLargestFloat) {
  if (got == expected.value || (std::isnan(got) && std::isnan(expected.value))) return 0;
  if (std::isnan(got) || !std::isfinite(expected.value)) return kInfinity;
  if (got == kInfinity) got = std::max(largest, expected.value);
  if (got == -kInfinity) got = std::min(-largest, expected.value);
  return std::abs(got - expected.value) / expected.tolerance;
}

}  // namespace opserve::reference
