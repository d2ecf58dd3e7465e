#include "tests/reference/bilinear.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace opserve::reference {
namespace {

// What each cell of one axis of the map adds to one row or column of the result.
using Weights = std::map<int64_t, double>;

// A position past either end takes the cell at that end.
void AddSample(float position, int64_t cells, double share, Weights& weights) {
  if (cells == 0) return;
  const double inside = std::clamp<double>(position, 0, static_cast<double>(cells - 1));
  const auto cell = static_cast<int64_t>(inside);
  const double fraction = inside - std::floor(inside);
  weights[cell] += share * (1 - fraction);
  weights[std::min(cell + 1, cells - 1)] += share * fraction;
}

// One side of a box, cut into `count` bins. A sample more than a cell outside the map counts as 0.
std::vector<Weights> AlignSide(const RoiAlign& align, float first, float second, int64_t count,
                               int64_t cells) {
  const float offset = align.aligned ? 0.5F : 0;
  const float start = first * align.spatial_scale - offset;
  const float extent = second * align.spatial_scale - offset - start;
  const float bin = (align.aligned ? extent : std::max(extent, 1.0F)) / static_cast<float>(count);
  const int64_t samples = align.sampling_ratio > 0
                              ? align.sampling_ratio
                              : static_cast<int64_t>(std::max(std::ceil(bin), 0.0F));

  std::vector<Weights> bins(count);
  for (int64_t p = 0; p < count; ++p) {
    // In rising order, so that a search finds the few samples of a huge box that meet the map.
    const auto position = [&](int64_t rank) {
      const auto i = static_cast<float>(bin < 0 ? samples - 1 - rank : rank);
      return start + static_cast<float>(p) * bin + (i + 0.5F) * bin / static_cast<float>(samples);
    };
    const auto ranks = std::views::iota(0, static_cast<int>(samples));
    int64_t i = std::ranges::partition_point(ranks, [&](int r) { return position(r) < -1; }) -
                ranks.begin();
    for (; i < samples && position(i) <= static_cast<float>(cells); ++i) {
      AddSample(position(i), cells, 1 / static_cast<double>(samples), bins[p]);
    }
  }
  return bins;
}

std::vector<Weights> ResizeSide(bool align_corners, int64_t count, int64_t cells) {
  const int64_t ends = align_corners ? 1 : 0;
  const float scale =
      count == ends ? 0 : static_cast<float>(cells - ends) / static_cast<float>(count - ends);
  const float centre = align_corners ? 0 : 0.5F;

  std::vector<Weights> places(count);
  for (int64_t p = 0; p < count; ++p) {
    AddSample(scale * (static_cast<float>(p) + centre) - centre, cells, 1, places[p]);
  }
  return places;
}

// Appends one map of the result to `y`.
void AppendWeighted(std::span<const float> x, const Layout& map, int64_t image,
                    const std::vector<Weights>& rows, const std::vector<Weights>& columns,
                    std::vector<double>& y) {
  const Layout result(map.ShapeOf(1, std::ssize(rows), std::ssize(columns)), map.nhwc);
  const size_t first = y.size();
  y.resize(first + result.channels * result.height * result.width);
  for (int64_t i = 0; i < result.height; ++i) {
    for (int64_t j = 0; j < result.width; ++j) {
      for (const auto& [h, down] : rows[i]) {
        for (const auto& [w, across] : columns[j]) {
          if (down * across == 0) continue;  // The cell plays no part, even if it is infinite.
          for (int64_t c = 0; c < map.channels; ++c) {
            y[first + result.At(0, c, i, j)] += down * across * x[map.At(image, c, h, w)];
          }
        }
      }
    }
  }
}

}  // namespace

std::vector<double> RoiAlign::operator()(std::span<const float> x, const Layout& map,
                                         std::span<const float> rois) const {
  std::vector<double> y;
  for (std::span<const float> box = rois; !box.empty(); box = box.subspan(5)) {
    AppendWeighted(x, map, static_cast<int64_t>(box[0]),
                   AlignSide(*this, box[2], box[4], pooled_h, map.height),
                   AlignSide(*this, box[1], box[3], pooled_w, map.width), y);
  }
  return y;
}

std::vector<double> Resize::operator()(std::span<const float> x, const Layout& map) const {
  const std::vector<Weights> rows = ResizeSide(align_corners, height, map.height);
  const std::vector<Weights> columns = ResizeSide(align_corners, width, map.width);
  std::vector<double> y;
  for (int64_t image = 0; image < map.images; ++image) {
    AppendWeighted(x, map, image, rows, columns, y);
  }
  return y;
}

}  // namespace opserve::reference
