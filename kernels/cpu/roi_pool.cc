// ROI pooling, vectorized across channels. A unit is one box in one block of channels. The part of
// the block that the boxes cover is first copied channels-last, where it stays in the L2 cache.
#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/roi_pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

constexpr int64_t kChannelBlock = 32;

namespace {

constexpr int64_t kVectors = kChannelBlock / kLanes;
constexpr int64_t kBinsAtOnce = 64;

// Pools the boxes of one image in one block of channels.
class BlockPooler {
 public:
  BlockPooler(const RoiPool& op, const Operands& operands) : op_(op), operands_(operands) {}

  void Run(int64_t block, std::span<const int64_t> boxes) {
    first_channel_ = block * kChannelBlock;
    channels_ = std::min(kChannelBlock, op_.channels - first_channel_);
    FindWindow(boxes);
    LoadWindow(op_.Image(boxes.front()));
    for (const int64_t box : boxes) PoolBox(box);
  }

 private:
  void FindWindow(std::span<const int64_t> boxes) {
    rows_ = op_.Rows(boxes.front())[0];
    columns_ = op_.Columns(boxes.front())[0];
    for (const int64_t box : boxes) {
      Cover(op_.Rows(box), op_.pooled_h, rows_);
      Cover(op_.Columns(box), op_.pooled_w, columns_);
    }
  }

  static void Cover(const CellRange* bins, int64_t count, CellRange& window) {
    window = {std::min(window.begin, bins[0].begin), std::max(window.end, bins[count - 1].end)};
  }

  void LoadWindow(int64_t image) {
    const int64_t width = columns_.size();
    // A short block's loads run into the next cell, and past the last.
    window_.resize(rows_.size() * width * channels_ + kChannelBlock);
    if (!op_.channels_last) planes_.resize(channels_ * width);
    for (int64_t row = rows_.begin; row < rows_.end; ++row) {
      float* to = &window_[(row - rows_.begin) * width * channels_];
      const int64_t cell = row * op_.width + columns_.begin;
      if (op_.channels_last) {
        const int64_t first = (image * op_.cells() + cell) * op_.channels + first_channel_;
        Decode(operands_.x, {first, channels_, width, op_.channels, channels_}, to);
      } else {
        const int64_t first = (image * op_.channels + first_channel_) * op_.cells() + cell;
        Decode(operands_.x, {first, width, channels_, op_.cells(), width}, planes_.data());
        Transpose(planes_.data(), width, channels_, width, to, channels_);
      }
    }
  }

  void PoolBox(int64_t box) {
    HWY_ALIGN float pooled[kBinsAtOnce * kChannelBlock];
    int64_t stored = 0;
    int64_t waiting = 0;
    for (const CellRange rows : std::span(op_.Rows(box), op_.pooled_h)) {
      for (const CellRange columns : std::span(op_.Columns(box), op_.pooled_w)) {
        PoolBin(rows, columns, pooled + waiting * kChannelBlock);
        if (++waiting == kBinsAtOnce || stored + waiting == op_.bins_per_box()) {
          StoreBins(box, stored, waiting, pooled);
          stored += std::exchange(waiting, 0);
        }
      }
    }
  }

  // Scans as torchvision does, so that NaN never wins and the first of two zeros does.
  HWY_INLINE void PoolBin(CellRange rows, CellRange columns, float* to) const {
    const bool empty = rows.size() == 0 || columns.size() == 0;
    Real best[kVectors];
    for (Real& lanes : best) lanes = empty ? 0.0f : -kLargestFinite;
    const int64_t row_pitch = columns_.size() * channels_;
    const int64_t span = columns.size() * channels_;
    int64_t at =
        (rows.begin - rows_.begin) * row_pitch + (columns.begin - columns_.begin) * channels_;
    for (int32_t row = rows.begin; row < rows.end; ++row, at += row_pitch) {
      for (int64_t cell = at; cell < at + span; cell += channels_) {
        for (int64_t v = 0; v < kVectors; ++v) {
          const Real value = Load(&window_[cell + v * kLanes]);
          best[v] = Where(value > best[v], value, best[v]);
        }
      }
    }
    for (int64_t v = 0; v < kVectors; ++v) Store(best[v], to + v * kLanes);
  }

  void StoreBins(int64_t box, int64_t first_bin, int64_t count, const float* pooled) const {
    const int64_t bins = op_.bins_per_box();
    if (op_.channels_last) {
      const int64_t first = (box * bins + first_bin) * op_.channels + first_channel_;
      Encode(pooled, {first, channels_, count, op_.channels, kChannelBlock}, operands_.y);
    } else {
      float planes[kChannelBlock * kBinsAtOnce];
      Transpose(pooled, kChannelBlock, count, channels_, planes, count);
      const int64_t first = (box * op_.channels + first_channel_) * bins + first_bin;
      Encode(planes, {first, count, channels_, bins, count}, operands_.y);
    }
  }

  const RoiPool& op_;
  const Operands& operands_;
  int64_t first_channel_ = 0;
  int64_t channels_ = 0;
  CellRange rows_;
  CellRange columns_;
  std::vector<float> window_;  // [row][column][channel]
  std::vector<float> planes_;  // One row of the window, as [channel][column].
};

}  // namespace

void RunRoiPool(const RoiPool& op, const Operands& operands, Units units) {
  BlockPooler pooler(op, operands);
  std::vector<int64_t> boxes;
  for (int64_t unit = units.begin; unit < units.end; unit += std::ssize(boxes)) {
    const int64_t first_box = unit % op.boxes;
    boxes.resize(std::min(op.boxes - first_box, units.end - unit));
    std::iota(boxes.begin(), boxes.end(), first_box);
    const auto image_of = [&](int64_t box) { return op.Image(box); };
    std::ranges::stable_sort(boxes, {}, image_of);
    for (auto begin = boxes.begin(); begin != boxes.end();) {
      const auto end = std::ranges::upper_bound(begin, boxes.end(), image_of(*begin), {}, image_of);
      pooler.Run(unit / op.boxes, {begin, end});
      begin = end;
    }
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunRoiPool);

int64_t CountUnits(const RoiPool& op) {
  return DivideUp(op.channels, HWY_STATIC_DISPATCH(kChannelBlock)) * op.boxes;
}

void Run(const RoiPool& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunRoiPool)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
