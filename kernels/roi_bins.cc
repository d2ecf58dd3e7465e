#include "kernels/roi_bins.h"

#include <algorithm>
#include <cmath>

namespace opserve::kernels {
namespace {

// Cuts one side of a box into `bins`, within a side of the map that has `cells`.
void Cut(const RoiPool& op, float first, float second, int64_t cells, std::span<CellRange> bins) {
  const int64_t start = std::llround(first * op.spatial_scale);
  const int64_t other = std::llround(second * op.spatial_scale);
  const bool caffe = op.variant == RoiVariant::kCaffe;
  const auto extent = static_cast<float>(std::max<int64_t>(caffe ? other - start + 1 : other, 1));
  const auto count = static_cast<float>(bins.size());

  // Offsets are never negative, so truncation is their floor.
  const auto clip = [&](int64_t offset) {
    return static_cast<int32_t>(std::clamp<int64_t>(start + offset, 0, cells));
  };
  const auto edge = [&](size_t bin) {
    const auto index = static_cast<float>(bin);
    return caffe ? index * (extent / count) : (index / count) * extent;
  };
  for (size_t bin = 0; bin < bins.size(); ++bin) {
    const float end = edge(bin + 1);
    const auto whole = static_cast<int64_t>(end);
    const bool round_up = caffe && static_cast<float>(whole) < end;
    bins[bin] = {clip(static_cast<int64_t>(edge(bin))), clip(whole + (round_up ? 1 : 0))};
  }
}

struct Sizes {
  int64_t total = 0;
  int64_t largest = 0;
};

Sizes Measure(std::span<const CellRange> ranges) {
  Sizes sizes;
  for (const CellRange& range : ranges) {
    sizes.total += range.size();
    sizes.largest = std::max<int64_t>(sizes.largest, range.size());
  }
  return sizes;
}

}  // namespace

RoiBins ComputeBins(const RoiPool& op, std::span<const Box> boxes) {
  RoiBins bins;
  bins.images.reserve(boxes.size());
  bins.ranges.resize(boxes.size() * (op.pooled_h + op.pooled_w));
  CellRange* next = bins.ranges.data();
  for (const auto& [image, at] : boxes) {
    const std::span rows(next, op.pooled_h);
    const std::span columns(next + op.pooled_h, op.pooled_w);
    next += op.pooled_h + op.pooled_w;
    Cut(op, at[1], at[3], op.height, rows);
    Cut(op, at[0], at[2], op.width, columns);

    const Sizes heights = Measure(rows);
    const Sizes widths = Measure(columns);
    bins.images.push_back(image);
    bins.cells += static_cast<double>(heights.total) * static_cast<double>(widths.total);
    bins.largest_bin = std::max(bins.largest_bin, heights.largest * widths.largest);
  }
  return bins;
}

}  // namespace opserve::kernels
