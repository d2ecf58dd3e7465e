// roi_pool and roi_align. A unit is one box in one block of channels. What the boxes cover of the
// block is first copied channels-last, where it stays in the L2 cache.
#include <hwy/cache_control.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/resize.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pooling.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/bin_columns-inl.h"
#include "kernels/cpu/plane_pooler-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kChannelBlock = std::min<int64_t>(32, 4 * kLanes);

// A result past this size will not stay in the caches anyway.
constexpr int64_t kStreamedValues = 4 << 20;

// Copies past the caches, which saves reading what is about to be overwritten.
void StreamRuns(const float* tile, const Runs& runs, float* tensor) {
  constexpr int64_t kLine = 16;
  for (int64_t run = 0; run < runs.count; ++run) {
    const float* const from = tile + run * runs.tile_pitch;
    float* const to = tensor + runs.first + run * runs.tensor_pitch;
    const auto to_line =
        static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) / sizeof(float) % kLine);
    const int64_t head = std::min(to_line, runs.length);
    const int64_t end = head + (runs.length - head) / kLine * kLine;
    std::copy_n(from, head, to);
    for (int64_t i = head; i < end; i += kLanes) hn::Stream(Load(from + i).lanes, kFloats, to + i);
    std::copy(from + end, from + runs.length, to + end);
  }
}

// Pools the boxes of one image.
class Pooler {
 public:
  Pooler(const Pooling& op, const Operands& operands)
      : op_(op),
        operands_(operands),
        window_(op, operands.x),
        plane_pooler_(op, operands),
        streams_(IsPlain(operands.y) &&
                 op.boxes * op.channels * op.bins_per_box() >= kStreamedValues) {}

  void Run(std::span<const int64_t> boxes, int64_t first_channel, int64_t end_channel) {
    if (plane_pooler_.BeatsAWindow(boxes, end_channel - first_channel)) {
      for (int64_t channel = first_channel; channel < end_channel; ++channel) {
        for (const int64_t box : boxes) plane_pooler_.Pool(box, channel);
      }
      return;
    }
    window_.Cover(boxes);
    if (boxes.size() == 1 || !SeparateWindowsAreSmaller(boxes)) {
      return PoolWindow(boxes, first_channel, end_channel);
    }
    for (const int64_t& box : boxes) {
      window_.Cover({&box, 1});
      PoolWindow({&box, 1}, first_channel, end_channel);
    }
  }

 private:
  bool SeparateWindowsAreSmaller(std::span<const int64_t> boxes) const {
    // Each row costs as much as this many more cells, since memory comes in whole lines.
    constexpr int64_t kRowCost = 16;
    int64_t budget = window_.rows().size() * (window_.columns().size() + kRowCost);
    for (const int64_t box : boxes) {
      const int64_t rows = RowsOf(op_, box).back().end - RowsOf(op_, box).front().begin;
      budget -= rows * (WindowSide::CellsOf(op_, ColumnsOf(op_, box)).size() + kRowCost);
      budget -= WindowSide::CellsOf(op_, RowsOf(op_, box)).size();  // Cover scans the gaps too.
      if (budget <= 0) return false;
    }
    return true;
  }

  void PoolWindow(std::span<const int64_t> boxes, int64_t first_channel, int64_t end_channel) {
    for (int64_t first = first_channel; first < end_channel; first += kChannelBlock) {
      const int64_t channels = std::min(kChannelBlock, end_channel - first);
      window_.Load(first, channels);
      using Whole = hn::ScalableTag<float>;
      using Quad = hn::CappedTag<float, 4>;
      if (channels <= std::min<int64_t>(kLanes, 4)) {
        PoolBoxes<BinColumns<Quad, 1>>(boxes, first, channels);
      } else if (channels <= kLanes) {
        PoolBoxes<BinColumns<Whole, 1>>(boxes, first, channels);
      } else if (channels <= 2 * kLanes) {
        PoolBoxes<BinColumns<Whole, 2>>(boxes, first, channels);
      } else {
        PoolBoxes<BinColumns<Whole, kChannelBlock / kLanes>>(boxes, first, channels);
      }
    }
  }

  template <typename Bins>
  void PoolBoxes(std::span<const int64_t> boxes, int64_t first_channel, int64_t channels) {
    constexpr int64_t kValuesAtOnce = 8192;
    const Bins bins(op_, window_, channels);
    const int64_t band =
        std::clamp<int64_t>(kValuesAtOnce / Bins::kPitch / op_.pooled_w, 1, op_.pooled_h);
    float* const pooled = pooled_.Reserve(band * op_.pooled_w * Bins::kPitch);
    for (const int64_t box : boxes) {
      for (int64_t row = 0; row < op_.pooled_h; row += band) {
        const auto rows = RowsOf(op_, box).subspan(row, std::min(band, op_.pooled_h - row));
        op_.weighted() ? bins.template Pool<true>(rows, ColumnsOf(op_, box), pooled)
                       : bins.template Pool<false>(rows, ColumnsOf(op_, box), pooled);
        StoreBins(box, first_channel, channels, row * op_.pooled_w, std::ssize(rows) * op_.pooled_w,
                  Bins::kPitch);
      }
    }
  }

  void StoreBins(int64_t box, int64_t first_channel, int64_t channels, int64_t first_bin,
                 int64_t count, int64_t pitch) {
    const int64_t bins = op_.bins_per_box();
    if (op_.channels_last) {
      const int64_t first = (box * bins + first_bin) * op_.channels + first_channel;
      return Emit(pooled_.data(), {first, channels, count, op_.channels, pitch});
    }
    const int64_t first = (box * op_.channels + first_channel) * bins + first_bin;
    TransposeWords(pooled_.data(), pitch, count, channels, planes_.Reserve(channels * count),
                   count);
    Emit(planes_.data(),
         count == bins ? Runs{first, channels * count} : Runs{first, count, channels, bins, count});
  }

  void Emit(float* tile, const Runs& runs) const {
    streams_ ? StreamRuns(tile, runs, reinterpret_cast<float*>(operands_.y.data))
             : Encode(tile, runs, operands_.y);
  }

  const Pooling& op_;
  const Operands& operands_;
  MapWindow window_;
  PlanePooler plane_pooler_;
  bool streams_;
  Scratch<float> pooled_;  // [bin][channel]
  Scratch<float> planes_;  // [channel][bin]
};

}  // namespace

int64_t CountPoolingUnits(const Pooling& op) {
  return DivideUp(op.channels, kChannelBlock) * op.boxes;
}

void RunPooling(const Pooling& op, const Operands& operands, Units units) {
  Pooler pooler(op, operands);
  std::vector<int64_t> boxes;
  for (int64_t unit = units.begin; unit < units.end;) {
    const int64_t first_box = unit % op.boxes;
    const int64_t first_channel = unit / op.boxes * kChannelBlock;
    const int64_t blocks = first_box > 0 ? 1 : std::max<int64_t>((units.end - unit) / op.boxes, 1);
    boxes.resize(std::min(op.boxes - first_box, units.end - unit));
    unit += blocks * std::ssize(boxes);

    std::iota(boxes.begin(), boxes.end(), first_box);
    const auto image_of = [&](int64_t box) { return op.Image(box); };
    if (!std::ranges::is_sorted(boxes, {}, image_of)) std::ranges::stable_sort(boxes, {}, image_of);
    for (auto begin = boxes.begin(); begin != boxes.end();) {
      const auto end = std::ranges::upper_bound(begin, boxes.end(), image_of(*begin), {}, image_of);
      pooler.Run({begin, end}, first_channel,
                 std::min(op.channels, first_channel + blocks * kChannelBlock));
      begin = end;
    }
  }
  hwy::FlushStream();
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(CountPoolingUnits);
HWY_EXPORT(RunPooling);

int64_t CountUnits(const Pooling& op) {
  if (op.rule == BinRule::kResize) return CountResizeUnits(op);
  return HWY_DYNAMIC_DISPATCH(CountPoolingUnits)(op);
}

void Run(const Pooling& op, const Operands& operands, Units units) {
  if (op.rule == BinRule::kResize) return Resize(op, operands, units);
  HWY_DYNAMIC_DISPATCH(RunPooling)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
