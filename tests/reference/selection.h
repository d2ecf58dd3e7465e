// top_k and argmax: a stable sort in which NaN is the largest number and the two zeros tie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tests/reference/bounded.h"

namespace opserve::reference {

struct TopK {
  size_t k = 1;  // It may be past the axis's length.
  int axis = -1;
  bool largest = true;

  std::vector<int64_t> OutputShape(std::span<const int64_t> shape) const;

  // The indices of the stable sort, with no regard to tolerances.
  std::vector<int64_t> Indices(const Bounded& keys) const;

  // The values, whichever way elements that lie within each other's tolerances are ranked.
  Bounded Values(const Bounded& x) const;

  // The places in `indices` that no stable sort of `keys` could give, at most one in each line.
  // If the keys are exact, only the result of Indices has none.
  std::vector<size_t> Misplaced(const Bounded& keys, std::span<const int64_t> indices) const;
};

}  // namespace opserve::reference
