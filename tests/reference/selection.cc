#include "tests/reference/selection.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "tests/reference/layout.h"

namespace opserve::reference {
namespace {

// Of two elements of a line, the one with the lesser rank comes first. It ends with the index.
using Rank = std::tuple<bool, double, int64_t>;

// `lead` moves the element towards the front.
Rank RankOf(bool largest, float value, size_t index, double lead = 0) {
  if (std::isnan(value)) return {!largest, 0, index};
  return {largest, (largest ? -value : value) - lead, index};
}

// The first `k` of a line, in order.
std::vector<Rank> Front(std::vector<Rank> ranks, size_t k) {
  const auto end = ranks.begin() + static_cast<ptrdiff_t>(k);
  std::nth_element(ranks.begin(), end, ranks.end());
  ranks.resize(k);
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

// The ranks of one line, with each element moved to the front by `shares` of its tolerance.
std::vector<Rank> RankLine(bool largest, const Bounded& x, const Lines& lines, size_t line,
                           double shares) {
  std::vector<Rank> ranks(lines.length);
  for (size_t i = 0, at = lines.At(line, 0); i < lines.length; ++i, at += lines.stride) {
    ranks[i] = RankOf(largest, x.values[at], i, shares * x.tolerances[at]);
  }
  return ranks;
}

// Works from the back, so that `rival` is the surest to lead of all that were put later or left
// out.
std::optional<size_t> MisplacedInLine(std::span<const Rank> at_best, std::span<const Rank> at_worst,
                                      std::span<const int64_t> chosen) {
  std::vector<bool> is_chosen(at_best.size());
  for (size_t j = 0; j < chosen.size(); ++j) {
    if (chosen[j] < 0 || chosen[j] >= std::ssize(is_chosen) || is_chosen[chosen[j]]) return j;
    is_chosen[chosen[j]] = true;
  }
  Rank rival = {true, kInfinity, at_best.size()};
  for (size_t i = 0; i < at_worst.size(); ++i) {
    if (!is_chosen[i]) rival = std::min(rival, at_worst[i]);
  }
  std::optional<size_t> first;
  for (size_t j = chosen.size(); j-- > 0;) {
    if (rival < at_best[chosen[j]]) first = j;
    rival = std::min(rival, at_worst[chosen[j]]);
  }
  return first;
}

}  // namespace

std::vector<int64_t> TopK::OutputShape(std::span<const int64_t> shape) const {
  const Lines lines(shape, axis);
  std::vector<int64_t> result(shape.begin(), shape.end());
  result[lines.axis] = static_cast<int64_t>(std::min(k, lines.length));
  return result;
}

Bounded TopK::Values(const Bounded& x) const {
  const Lines from(x.shape, axis);
  const Lines to = from.Cut(std::min(k, from.length));
  const bool exact = std::ranges::all_of(x.tolerances, [](float t) { return t == 0; });

  Bounded y = Bounded::Exactly(std::vector<float>(to.count * to.length), OutputShape(x.shape));
  for (size_t line = 0; line < from.count; ++line) {
    const auto front = [&](double shares) {
      return Front(RankLine(largest, x, from, line, shares), to.length);
    };
    // The j-th of the true values lies between the j-th of their lower and of their upper bounds.
    const std::vector<Rank> middle = front(0);
    const std::vector<Rank> early = exact ? middle : front(1);
    const std::vector<Rank> late = exact ? middle : front(-1);
    for (size_t j = 0; j < to.length; ++j) {
      const auto [group, key, index] = middle[j];
      y.Set(to.At(line, j), {x.values[from.At(line, index)],
                             std::max(key - std::get<1>(early[j]), std::get<1>(late[j]) - key)});
    }
  }
  return y;
}

std::vector<size_t> TopK::Misplaced(const Bounded& keys, std::span<const int64_t> indices) const {
  const Lines from(keys.shape, axis);
  const Lines to = from.Cut(std::min(k, from.length));
  std::vector<size_t> places;
  for (size_t line = 0; line < from.count; ++line) {
    const std::optional<size_t> j =
        MisplacedInLine(RankLine(largest, keys, from, line, 1),
                        RankLine(largest, keys, from, line, -1), to.Read(indices, line));
    if (j) places.push_back(to.At(line, *j));
  }
  return places;
}

std::vector<int64_t> TopK::Indices(const Bounded& keys) const {
  const Lines from(keys.shape, axis);
  const Lines to = from.Cut(std::min(k, from.length));
  std::vector<int64_t> indices(to.count * to.length);
  for (size_t line = 0; line < from.count; ++line) {
    const std::vector<Rank> front = Front(RankLine(largest, keys, from, line, 0), to.length);
    for (size_t j = 0; j < to.length; ++j) indices[to.At(line, j)] = std::get<2>(front[j]);
  }
  return indices;
}

}  // namespace opserve::reference
