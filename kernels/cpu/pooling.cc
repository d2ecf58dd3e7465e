// roi_pool, roi_align and resize, vectorized across channels. A unit is one box in one block of
// channels. The part of the block that the boxes cover is first copied channels-last, where it
// stays in the L2 cache.
#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pooling.cc"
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
  BlockPooler(const Pooling& op, const Operands& operands) : op_(op), operands_(operands) {}

  void Run(int64_t block, std::span<const int64_t> boxes) {
    first_channel_ = block * kChannelBlock;
    channels_ = std::min(kChannelBlock, op_.channels - first_channel_);
    FindWindow(boxes);
    LoadWindow(op_.Image(boxes.front()));
    for (const int64_t box : boxes) PoolBox(box);
  }

 private:
  void FindWindow(std::span<const int64_t> boxes) {
    rows_ = columns_ = {};
    for (const int64_t box : boxes) {
      for (const CellRange bin : std::span(op_.Rows(box), op_.pooled_h)) Cover(bin, rows_);
      for (const CellRange bin : std::span(op_.Columns(box), op_.pooled_w)) Cover(bin, columns_);
    }
  }

  void Cover(CellRange bin, CellRange& window) const {
    if (bin.size() == 0) return;
    if (op_.weighted())
      bin = {op_.bins->taps[bin.begin].cell, op_.bins->taps[bin.end - 1].cell + 1};
    if (window.size() == 0) window = bin;
    window = {std::min(window.begin, bin.begin), std::max(window.end, bin.end)};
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
        float* to = pooled + waiting * kChannelBlock;
        op_.weighted() ? WeighBin(rows, columns, to) : PoolBin(rows, columns, to);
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

  HWY_INLINE void WeighBin(CellRange rows, CellRange columns, float* to) const {
    constexpr int kTermsInOneSum = 1024;  // A longer float32 sum would drift.
    const Tap* taps = op_.bins->taps.data();
    Real sum[kVectors];
    for (int64_t v = 0; v < kVectors; ++v) Store(sum[v] = 0.0f, to + v * kLanes);
    const auto flush = [&]() HWY_ATTR __attribute__((always_inline)) {
      for (int64_t v = 0; v < kVectors; ++v) {
        Store(Load(to + v * kLanes) + sum[v], to + v * kLanes);
        sum[v] = 0.0f;
      }
    };
    int terms = 0;
    for (const Tap& row : std::span(taps + rows.begin, rows.size())) {
      const int64_t row_start = int64_t{row.cell - rows_.begin} * columns_.size() - columns_.begin;
      for (const Tap& column : std::span(taps + columns.begin, columns.size())) {
        const float* cell = &window_[(row_start + column.cell) * channels_];
        const Real weight = row.weight * column.weight;
        for (int64_t v = 0; v < kVectors; ++v) sum[v] = sum[v] + weight * Load(cell + v * kLanes);
        if (++terms % kTermsInOneSum == 0) flush();
      }
    }
    flush();
  }

  void StoreBins(int64_t box, int64_t first_bin, int64_t count, float* pooled) const {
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

  const Pooling& op_;
  const Operands& operands_;
  int64_t first_channel_ = 0;
  int64_t channels_ = 0;
  CellRange rows_;
  CellRange columns_;
  std::vector<float> window_;  // [row][column][channel]
  std::vector<float> planes_;  // One row of the window, as [channel][column].
};

}  // namespace

void RunPooling(const Pooling& op, const Operands& operands, Units units) {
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

HWY_EXPORT(RunPooling);

int64_t CountUnits(const Pooling& op) {
  return DivideUp(op.channels, HWY_STATIC_DISPATCH(kChannelBlock)) * op.boxes;
}

void Run(const Pooling& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunPooling)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
