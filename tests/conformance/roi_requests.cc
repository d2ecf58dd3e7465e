#include "tests/conformance/roi_requests.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace opserve::conformance {

std::vector<Box> RoiCase::RandomBoxes(int count) const {
  std::vector<Box> boxes;
  for (int k = 0; k < count; ++k) {
    const auto place = [k](int64_t cells, float low, float high) {
      const float at = RandomReal(low, high) * static_cast<float>(cells);
      return k % 2 == 0 ? at : std::round(2 * at) / 2;
    };
    const float x = place(width, -0.3F, 1.05F);
    const float y = place(height, -0.3F, 1.05F);
    boxes.push_back({static_cast<float>(RandomInteger(0, images - 1)), x, y,
                     x + place(width, -0.1F, 1), y + place(height, -0.1F, 1)});
  }
  return boxes;
}

Request RoiCase::Make(RoiStyle style, const std::vector<Box>& boxes) const {
  Boxes rois;
  const float s = spatial_scale;
  for (const auto& [image, x1, y1, x2, y2] : boxes) {
    const std::array row = style.arm
                               ? std::array{x1 / s, y1 / s, (x2 - x1) / s, (y2 - y1) / s, image}
                               : std::array{image, x1 / s, y1 / s, x2 / s, y2 / s};
    rois.values.insert(rois.values.end(), row.begin(), row.end());
  }
  const Dims shape =
      style.nhwc ? Dims{images, height, width, channels} : Dims{images, channels, height, width};
  return {fmt::format("roi_pool(pooled_h={}, pooled_w={}, spatial_scale={}, variant={}, layout={})",
                      pooled_h, pooled_w, spatial_scale, style.arm ? "arm" : "caffe",
                      style.nhwc ? "nhwc" : "nchw"),
          Array::Uniform(shape, -11, 11, encoding), std::move(rois)};
}

Request RoiCase::Align(AlignStyle style, const std::vector<Box>& boxes) const {
  Request request = Make({.nhwc = style.nhwc}, boxes);
  request.model = fmt::format(
      "roi_align(pooled_h={}, pooled_w={}, aligned={}, spatial_scale={}, sampling_ratio={}, "
      "layout={})",
      pooled_h, pooled_w, style.aligned, spatial_scale, sampling_ratio,
      style.nhwc ? "nhwc" : "nchw");
  return request;
}

}  // namespace opserve::conformance
