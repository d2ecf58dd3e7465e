// Boxes are taken in batches, with one in each vector lane. What a batch yields bin by bin is then
// transposed, to lie box by box.
#include "kernels/roi_bins.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/roi_bins.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/tap_writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// Ties go away from zero.
HWY_INLINE float Round(float real) {
  return std::trunc(real + std::copysign(0x1.fffffep-2f, real));
}

// Cuts a side into bins. Whole numbers are added in float64, where that is exact.
template <bool kCaffe>
void Cut(const Side& side, Edges edges) {
  double starts[kLanes];
  float extents[kLanes];
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    starts[lane] = Round(side.first[lane]);
    const double other = Round(side.second[lane]);
    extents[lane] = std::max(static_cast<float>(kCaffe ? other - starts[lane] + 1 : other), 1.0f);
  }
  const auto count = static_cast<float>(side.bins);
  const auto cells = static_cast<double>(side.cells);
  for (int64_t edge = 0; edge <= side.bins; ++edge) {
    const auto index = static_cast<float>(edge);
    int32_t ends[kLanes];
    int32_t begins[kLanes];
#pragma GCC unroll 1
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const auto clip = [&](float offset) HWY_ATTR {
        return static_cast<int32_t>(std::min(std::max(starts[lane] + offset, 0.0), cells));
      };
      const float at = kCaffe ? index * (extents[lane] / count) : (index / count) * extents[lane];
      begins[lane] = clip(std::floor(at));
      ends[lane] = kCaffe ? clip(std::ceil(at)) : begins[lane];
    }
    if (edge > 0) std::copy_n(ends, kLanes, edges.ends(edge - 1));
    if (edge < side.bins) std::copy_n(begins, kLanes, edges.begins(edge));
  }
}

// Adds a batch to the totals.
void Measure(const Pooling& op, Edges edges, RoiBins& bins) {
  double totals[2][kLanes] = {};
  uint32_t largest[2][kLanes] = {};
  for (const int axis : {0, 1}) {
    const Edges side = edges.From(axis * op.pooled_h);
    for (int64_t bin = 0; bin < (axis == 0 ? op.pooled_h : op.pooled_w); ++bin) {
#pragma GCC unroll 1
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const uint32_t size = static_cast<uint32_t>(side.ends(bin)[lane]) - side.begins(bin)[lane];
        totals[axis][lane] += static_cast<int32_t>(size);
        largest[axis][lane] = std::max(largest[axis][lane], size);
      }
    }
  }
  for (int64_t lane = 0; lane < edges.boxes; ++lane) {
    bins.cells += totals[0][lane] * totals[1][lane];
    bins.largest_bin = std::max(bins.largest_bin, int64_t{largest[0][lane]} * largest[1][lane]);
  }
}

}  // namespace

double CountAllSamples(const Pooling& op, std::span<const Box> boxes) {
  if (op.sampling_ratio > 0) {
    return static_cast<double>(boxes.size()) * static_cast<double>(op.pooled_h + op.pooled_w) *
           static_cast<double>(op.sampling_ratio);
  }
  double samples = 0;
  for (int64_t first = 0; first < std::ssize(boxes); first += kLanes) {
    const auto batch = boxes.subspan(first, std::min(kLanes, std::ssize(boxes) - first));
    for (const bool columns : {false, true}) {
      const Sampling side(op, batch, columns);
      double per_bin = 0;
      for (size_t lane = 0; lane < batch.size(); ++lane) per_bin += side.per_bin[lane];
      samples += per_bin * static_cast<double>(side.bins);
    }
  }
  return samples;
}

void FillBins(const Pooling& op, std::span<const Box> boxes, RoiBins& bins) {
  const int64_t per_box = op.pooled_h + op.pooled_w;
  const Scratch<int32_t> memory(2 * per_box * std::min(kLanes, std::ssize(boxes)));
  TapWriter writer(bins.taps);
  if (op.rule == BinRule::kAlign) bins.taps.reserve(5 * bins.ranges.size());  // Typically.
  for (int64_t first = 0; first < std::ssize(boxes); first += kLanes) {
    const auto batch = boxes.subspan(first, std::min(kLanes, std::ssize(boxes) - first));
    const Edges edges = {memory.data(), std::ssize(batch)};
    if (op.rule == BinRule::kAlign) {
      writer.Write({Sampling(op, batch, false), Sampling(op, batch, true)}, edges);
    } else {
      const auto cut = op.rule == BinRule::kCaffe ? Cut<true> : Cut<false>;
      cut(Side(op, batch, false), edges);
      cut(Side(op, batch, true), edges.From(op.pooled_h));
    }
    Measure(op, edges, bins);
    TransposeWords(edges.data, edges.boxes, 2 * per_box, edges.boxes,
                   reinterpret_cast<int32_t*>(&bins.ranges[first * per_box]), 2 * per_box);
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels {
namespace cpu {

HWY_EXPORT(CountAllSamples);
HWY_EXPORT(FillBins);

static double DispatchCount(const Pooling& op, std::span<const Box> boxes) {
  return HWY_DYNAMIC_DISPATCH(CountAllSamples)(op, boxes);
}

static void DispatchFill(const Pooling& op, std::span<const Box> boxes, RoiBins& bins) {
  HWY_DYNAMIC_DISPATCH(FillBins)(op, boxes, bins);
}

}  // namespace cpu

namespace {

// As PyTorch's bilinear interpolate places its samples.
void Stretch(bool corners, int64_t cells, std::span<CellRange> bins, std::vector<Tap>& all_taps) {
  const auto count = static_cast<int32_t>(bins.size());
  const auto last = static_cast<int32_t>(cells - 1);
  const float step = corners ? static_cast<float>(last) / static_cast<float>(std::max(count - 1, 1))
                             : static_cast<float>(cells) / static_cast<float>(count);
  const float centre = corners ? 0 : 0.5f;
  const auto first = static_cast<int32_t>(all_taps.size());
  all_taps.resize(first + 2 * bins.size());
  Tap* const taps = &all_taps[first];
  for (int32_t bin = 0; bin < count; ++bin) {
    const float at = std::max(step * (static_cast<float>(bin) + centre) - centre, 0.0f);
    const auto low = static_cast<int32_t>(std::min<int64_t>(static_cast<int64_t>(at), last));
    const float share = std::clamp(at - static_cast<float>(low), 0.0f, 1.0f);
    bins[bin] = {first + 2 * bin, first + 2 * bin + 2};
    // A weight of 0 would turn an infinite cell into NaN, so a lone cell is taken as two halves.
    const bool lone = share == 0 || low == last;
    taps[2 * bin] = {low, lone ? 0.5f : 1 - share};
    taps[2 * bin + 1] = {lone ? low : low + 1, lone ? 0.5f : share};
  }
}

}  // namespace

double CountSamples(const Pooling& op, std::span<const Box> boxes) {
  return op.rule == BinRule::kAlign ? cpu::DispatchCount(op, boxes) : 0;
}

RoiBins ComputeBins(const Pooling& op, std::span<const Box> boxes) {
  const int64_t per_box = op.pooled_h + op.pooled_w;
  RoiBins bins;
  bins.images.resize(boxes.size());
  std::ranges::transform(boxes, bins.images.begin(), &Box::image);
  bins.ranges.resize(boxes.size() * per_box);
  if (op.rule != BinRule::kResize) {
    cpu::DispatchFill(op, boxes, bins);
  } else if (!boxes.empty()) {
    const std::span ranges(bins.ranges);
    Stretch(op.aligned, op.height, ranges.first(op.pooled_h), bins.taps);
    Stretch(op.aligned, op.width, ranges.subspan(op.pooled_h, op.pooled_w), bins.taps);
    // All images share the first one's taps.
    for (size_t i = per_box; i < ranges.size(); ++i) ranges[i] = ranges[i - per_box];
    bins.largest_bin = 4;
    bins.cells = 4 * static_cast<double>(boxes.size()) * static_cast<double>(op.bins_per_box());
  }
  return bins;
}

}  // namespace opserve::kernels
#endif
