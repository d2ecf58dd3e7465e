#include "engine/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace opserve {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view Nearest(std::string_view word, std::span<const std::string_view> names) {
  constexpr size_t kLongestUseful = 64;
  return *std::ranges::min_element(names, {}, [&](std::string_view name) {
    return EditDistance(word.substr(0, kLongestUseful), name);
  });
}

}  // namespace opserve
