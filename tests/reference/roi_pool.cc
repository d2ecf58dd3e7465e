#include "tests/reference/roi_pool.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/reference/layout.h"

namespace opserve::reference {
namespace {

// Cells [begin, end) of one axis.
struct Bin {
  int64_t begin;
  int64_t end;
};

// One side of a box, cut into `count` bins. `second` is the far edge for caffe, the size for arm.
std::vector<Bin> CutSide(const RoiPool& pool, float first, float second, int64_t count,
                         int64_t cells) {
  const int64_t start = std::llround(first * pool.spatial_scale);
  const int64_t scaled = std::llround(second * pool.spatial_scale);
  const auto n = static_cast<float>(std::max<int64_t>(pool.arm ? scaled : scaled - start + 1, 1));
  const auto total = static_cast<float>(count);
  const auto cell = [&](float offset) {
    return std::clamp<int64_t>(start + static_cast<int64_t>(offset), 0, cells);
  };

  std::vector<Bin> bins;
  for (int64_t index = 0; index < count; ++index) {
    const auto p = static_cast<float>(index);
    bins.push_back(
        pool.arm ? Bin{cell(std::floor(p / total * n)), cell(std::floor((p + 1) / total * n))}
                 : Bin{cell(std::floor(p * (n / total))), cell(std::ceil((p + 1) * (n / total)))});
  }
  return bins;
}

// Of equal cells, such as 0 and -0, the first in row-major order wins.
float Maximum(std::span<const float> x, const Layout& map, int64_t image, int64_t channel, Bin rows,
              Bin columns) {
  if (rows.end <= rows.begin || columns.end <= columns.begin) return 0;
  float best = std::numeric_limits<float>::lowest();
  for (int64_t h = rows.begin; h < rows.end; ++h) {
    for (int64_t w = columns.begin; w < columns.end; ++w) {
      const float cell = x[map.At(image, channel, h, w)];
      if (cell > best) best = cell;
    }
  }
  return best;
}

}  // namespace

std::vector<int64_t> RoiPool::OutputShape(std::span<const int64_t> shape, int64_t boxes) const {
  return Layout(shape, nhwc).ShapeOf(boxes, pooled_h, pooled_w);
}

std::vector<float> RoiPool::operator()(std::span<const float> x, std::span<const int64_t> shape,
                                       std::span<const float> rois) const {
  const int64_t boxes = std::ssize(rois) / 5;
  const Layout map(shape, nhwc);
  const Layout pooled(OutputShape(shape, boxes), nhwc);

  std::vector<float> y(boxes * map.channels * pooled_h * pooled_w);
  for (int64_t k = 0; k < boxes; ++k) {
    const auto image = static_cast<int64_t>(rois[5 * k + (arm ? 4 : 0)]);
    const std::span<const float> box = rois.subspan(5 * k + (arm ? 0 : 1), 4);
    const std::vector<Bin> columns = CutSide(*this, box[0], box[2], pooled_w, map.width);
    const std::vector<Bin> rows = CutSide(*this, box[1], box[3], pooled_h, map.height);
    for (int64_t c = 0; c < map.channels; ++c) {
      for (int64_t h = 0; h < pooled_h; ++h) {
        for (int64_t w = 0; w < pooled_w; ++w) {
          y[pooled.At(k, c, h, w)] = Maximum(x, map, image, c, rows[h], columns[w]);
        }
      }
    }
  }
  return y;
}

}  // namespace opserve::reference
