// top_k and argmax. A line is not sorted: one pass finds a threshold that few elements reach, and a
// second collects those.
#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/line_blocks.h"
#include "kernels/cpu/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/selection.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Values = Selection::Values;

constexpr hn::ScalableTag<int32_t> kRanks;
constexpr int64_t kLanes = hn::MaxLanes(kRanks);

class Selector {
 public:
  Selector(const Selection& op, const Operands& operands, int64_t width)
      : op_(op),
        operands_(operands),
        length_(op.lines.length),
        inner_(op.lines.inner),
        flip_(op.largest ? 0 : -1),
        // With twice k groups, few of the k best share one.
        groups_(RoundUp(std::min(2 * op.k, length_), 16)),
        tile_(inner_ == 1 && IsPlain(operands.x) ? 0 : length_ * width),
        values_(op.k * width) {}

  void Run(LineBlocks::Block block) {
    const int64_t slice = block.first / (length_ * inner_);
    const int64_t first = slice * op_.k * inner_ + block.first % inner_;
    if (inner_ == 1) {
      const float* rows = Read(operands_.x, block.first, block.lines * length_, tile_.data());
      for (int64_t row = 0; row < block.lines; ++row) {
        SelectLine(rows + row * length_, first + row * op_.k, &values_[row * op_.k], 1);
      }
      return StoreValues({first, block.lines * op_.k});
    }

    Decode(operands_.x, {block.first, block.lines, length_, inner_, block.lines}, tile_.data());
    if (op_.values == Values::kNone && 2 * block.lines >= kLanes) {
      return ArgmaxAcrossColumns(block.lines, first);
    }
    line_.resize(length_);
    for (int64_t column = 0; column < block.lines; ++column) {
      Transpose(&tile_[column], block.lines, length_, 1, line_.data(), 0);
      SelectLine(line_.data(), first + column, &values_[column], block.lines);
    }
    StoreValues({first, block.lines, op_.k, inner_, block.lines});
  }

 private:
  struct Found {
    int32_t rank;
    int64_t position;
  };

  void SelectLine(const float* x, int64_t first, float* values, int64_t value_stride) {
    Collect(RankAndBound(x));
    const auto better = [](const Found& a, const Found& b) {
      return a.rank != b.rank ? a.rank > b.rank : a.position < b.position;
    };
    const auto last = found_.begin() + op_.k;
    if (found_.size() > 32) std::nth_element(found_.begin(), last - 1, found_.end(), better);
    std::sort(found_.begin(), found_.size() > 32 ? last : found_.end(), better);

    if (op_.values == Values::kSoftmax || op_.values == Values::kLogSoftmax) {
      line_.resize(length_);
      SoftmaxOfRow(x, line_.data(), length_, op_.beta, op_.values == Values::kLogSoftmax);
      x = line_.data();
    }
    positions_.resize(op_.k);
    for (int64_t i = 0; i < op_.k; ++i) {
      positions_[i] = found_[i].position;
      values[i * value_stride] = x[found_[i].position];
    }
    StoreIndices(positions_.data(), op_.k, first, inner_, operands_.indices);
  }

  // Fills `ranks_`, and returns a rank that at least k elements reach: the k-th best of the maxima
  // of interleaved groups.
  int32_t RankAndBound(const float* HWY_RESTRICT x) {
    const int64_t length = length_;
    const int flip = flip_;
    ranks_.resize(RoundUp(length, groups_), kNoRank);
    int32_t* HWY_RESTRICT ranks = ranks_.data();
    for (int64_t i = 0; i < length; ++i) ranks[i] = SelectionRank(x[i], flip);

    peaks_.assign(ranks, ranks + groups_);
    int32_t* HWY_RESTRICT peaks = peaks_.data();
    for (int64_t start = groups_; start < length; start += groups_) {
      for (int64_t i = 0; i < groups_; i += kLanes) {
        hn::StoreU(hn::Max(hn::LoadU(kRanks, peaks + i), hn::LoadU(kRanks, ranks + start + i)),
                   kRanks, peaks + i);
      }
    }
    std::nth_element(peaks, peaks + op_.k - 1, peaks + groups_, std::greater());
    return peaks[op_.k - 1];
  }

  // Elements above the bound, and the first k that equal it.
  void Collect(int32_t bound) {
    found_.clear();
    int64_t ties = 0;
    int32_t above = bound - 1;
    for (int64_t start = 0; start < length_; start += kLanes) {
      uint64_t hits = 0;
      hn::StoreMaskBits(kRanks, hn::Gt(hn::LoadU(kRanks, &ranks_[start]), hn::Set(kRanks, above)),
                        reinterpret_cast<uint8_t*>(&hits));
      for (; hits != 0; hits &= hits - 1) {
        const int64_t position = start + std::countr_zero(hits);
        found_.push_back({ranks_[position], position});
        if (ranks_[position] == bound && ++ties == op_.k) above = bound;
      }
    }
  }

  void ArgmaxAcrossColumns(int64_t columns, int64_t first) {
    peaks_.assign(columns, kNoRank);
    positions_.resize(columns);
    int32_t* HWY_RESTRICT peaks = peaks_.data();
    int64_t* HWY_RESTRICT positions = positions_.data();
    for (int64_t position = 0; position < length_; ++position) {
      const float* HWY_RESTRICT x = &tile_[position * columns];
      for (int64_t i = 0; i < columns; ++i) {
        const int32_t rank = SelectionRank(x[i], 0);
        positions[i] = rank > peaks[i] ? position : positions[i];
        peaks[i] = std::max(peaks[i], rank);
      }
    }
    StoreIndices(positions, columns, first, 1, operands_.indices);
  }

  void StoreValues(const Runs& runs) {
    if (op_.values != Values::kNone) Encode(values_.data(), runs, operands_.y);
  }

  const Selection& op_;
  const Operands& operands_;
  int64_t length_;
  int64_t inner_;
  int flip_;
  int64_t groups_;
  std::vector<float> tile_;
  std::vector<float> values_;
  std::vector<float> line_;
  std::vector<int32_t> ranks_;
  std::vector<int32_t> peaks_;
  std::vector<Found> found_;
  std::vector<int64_t> positions_;
};

}  // namespace

void RunSelection(const Selection& op, const Operands& operands, Units units) {
  const LineBlocks blocks(op.lines);
  Selector selector(op, operands, blocks.width());
  for (int64_t unit = units.begin; unit < units.end; ++unit) selector.Run(blocks[unit]);
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunSelection);

int64_t CountUnits(const Selection& op) { return LineBlocks(op.lines).count(); }

void Run(const Selection& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSelection)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
