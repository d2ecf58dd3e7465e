// What is known of a float32 tensor part of the way through a chain.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/reference/expected.h"

namespace opserve::reference {

// Each true element lies within its tolerance of its value. NaN and the infinities are exact.
struct Bounded {
  static Bounded Exactly(std::vector<float> values, std::vector<int64_t> shape) {
    std::vector<float> zeros(values.size());
    return {std::move(shape), std::move(values), std::move(zeros)};
  }

  size_t size() const { return values.size(); }
  Expected operator[](size_t i) const { return {values[i], tolerances[i]}; }

  // Rounding the value to float32 widens its tolerance.
  void Set(size_t i, const Expected& expected) {
    values[i] = static_cast<float>(expected.value);
    const double widened = expected.tolerance + std::abs(expected.value - values[i]);
    tolerances[i] = std::isfinite(values[i]) ? static_cast<float>(widened) : 0;
  }

  std::vector<int64_t> shape;
  std::vector<float> values;
  std::vector<float> tolerances;
};

}  // namespace opserve::reference
