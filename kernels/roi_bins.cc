#include "kernels/roi_bins.h"

#include <algorithm>
#include <cmath>

namespace opserve::kernels {
namespace {

// Cuts one side of a box into `bins`, within a side of the map that has `cells`.
void Cut(const Pooling& op, float first, float second, int64_t cells, std::span<CellRange> bins) {
  const int64_t start = std::llround(first * op.spatial_scale);
  const int64_t other = std::llround(second * op.spatial_scale);
  const bool caffe = op.rule == BinRule::kCaffe;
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

// One side of a box, as torchvision's roi_align samples it.
struct Sampling {
  Sampling(const Pooling& op, float first, float second, int64_t bins) {
    const float offset = op.aligned ? 0.5f : 0;
    start = first * op.spatial_scale - offset;
    const float extent = (second * op.spatial_scale - offset) - start;
    bin_size = (op.aligned ? extent : std::max(extent, 1.0f)) / static_cast<float>(bins);
    per_bin = op.sampling_ratio > 0 ? op.sampling_ratio
                                    : std::max<int64_t>(std::llround(std::ceil(bin_size)), 0);
  }

  float At(int64_t bin, int64_t sample) const {
    return start + static_cast<float>(bin) * bin_size +
           (static_cast<float>(sample) + 0.5f) * bin_size / static_cast<float>(per_bin);
  }

  float start;
  float bin_size;
  int64_t per_bin;
};

int32_t End(const std::vector<Tap>& taps) { return static_cast<int32_t>(taps.size()); }

// Merges each bin's samples into one tap for each cell, so that kernels' work follows the map and
// not the number of samples.
void Sample(const Sampling& side, int64_t cells, std::span<CellRange> bins,
            std::vector<Tap>& taps) {
  for (int64_t bin = 0; bin < std::ssize(bins); ++bin) {
    bins[bin].begin = End(taps);
    int64_t low = 0;
    std::array<double, 2> shares = {};  // Of cells `low` and `low + 1`.
    const auto advance = [&] {
      if (shares[0] > 0) {
        taps.push_back({static_cast<int32_t>(low),
                        static_cast<float>(shares[0] / static_cast<double>(side.per_bin))});
      }
      shares = {shares[1], 0};
      ++low;
    };
    for (int64_t i = 0; i < side.per_bin && cells > 0; ++i) {
      const float at = side.At(bin, side.bin_size < 0 ? side.per_bin - 1 - i : i);
      if (at < -1 || at > static_cast<float>(cells)) continue;
      const double inside = std::clamp<double>(at, 0, static_cast<double>(cells - 1));
      const auto cell = static_cast<int64_t>(inside);
      while (low < cell && shares[0] + shares[1] > 0) advance();
      low = cell;
      shares[0] += 1 - (inside - static_cast<double>(cell));
      shares[1] += inside - static_cast<double>(cell);
    }
    advance();
    advance();
    bins[bin].end = End(taps);
  }
}

// As PyTorch's bilinear interpolate places its samples.
void Stretch(bool corners, int64_t cells, std::span<CellRange> bins, std::vector<Tap>& taps) {
  const int64_t count = std::ssize(bins);
  const float step =
      corners ? static_cast<float>(cells - 1) / static_cast<float>(std::max<int64_t>(count - 1, 1))
              : static_cast<float>(cells) / static_cast<float>(count);
  for (int64_t bin = 0; bin < count; ++bin) {
    const auto index = static_cast<float>(bin);
    const float at = corners ? step * index : std::max(step * (index + 0.5f) - 0.5f, 0.0f);
    const int64_t low = std::min(static_cast<int64_t>(at), cells - 1);
    const float share = std::clamp(at - static_cast<float>(low), 0.0f, 1.0f);
    bins[bin] = {End(taps), End(taps) + 2};
    // A weight of 0 would turn an infinite cell into NaN, so a lone cell is taken as two halves.
    const bool lone = share == 0 || low + 1 == cells;
    taps.push_back({static_cast<int32_t>(low), lone ? 0.5f : 1 - share});
    taps.push_back({static_cast<int32_t>(lone ? low : low + 1), lone ? 0.5f : share});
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

double CountSamples(const Pooling& op, std::span<const Box> boxes) {
  if (op.rule != BinRule::kAlign) return 0;
  double samples = 0;
  for (const auto& [image, at] : boxes) {
    samples += static_cast<double>(op.pooled_h) *
                   static_cast<double>(Sampling(op, at[1], at[3], op.pooled_h).per_bin) +
               static_cast<double>(op.pooled_w) *
                   static_cast<double>(Sampling(op, at[0], at[2], op.pooled_w).per_bin);
  }
  return samples;
}

RoiBins ComputeBins(const Pooling& op, std::span<const Box> boxes) {
  RoiBins bins;
  bins.images.reserve(boxes.size());
  bins.ranges.resize(boxes.size() * (op.pooled_h + op.pooled_w));
  CellRange* next = bins.ranges.data();
  for (const auto& [image, at] : boxes) {
    const std::span rows(next, op.pooled_h);
    const std::span columns(next + op.pooled_h, op.pooled_w);
    next += op.pooled_h + op.pooled_w;
    if (op.rule == BinRule::kAlign) {
      Sample(Sampling(op, at[1], at[3], op.pooled_h), op.height, rows, bins.taps);
      Sample(Sampling(op, at[0], at[2], op.pooled_w), op.width, columns, bins.taps);
    } else if (op.rule != BinRule::kResize) {
      Cut(op, at[1], at[3], op.height, rows);
      Cut(op, at[0], at[2], op.width, columns);
    } else if (bins.images.empty()) {
      Stretch(op.aligned, op.height, rows, bins.taps);
      Stretch(op.aligned, op.width, columns, bins.taps);
    } else {  // All images share the first one's taps.
      std::copy_n(bins.ranges.begin(), op.pooled_h + op.pooled_w, rows.begin());
    }

    const Sizes heights = Measure(rows);
    const Sizes widths = Measure(columns);
    bins.images.push_back(image);
    bins.cells += static_cast<double>(heights.total) * static_cast<double>(widths.total);
    bins.largest_bin = std::max(bins.largest_bin, heights.largest * widths.largest);
  }
  return bins;
}

}  // namespace opserve::kernels
