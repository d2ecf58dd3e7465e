// roi_pool, one bin at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opserve::reference {

struct RoiPool {
  int64_t pooled_h = 1;
  int64_t pooled_w = 1;
  float spatial_scale = 1;
  bool arm = false;   // Else the caffe variant.
  bool nhwc = false;  // Else NCHW.

  // The exact result. `shape` is that of `x`, and `rois` holds five valid numbers for each box.
  std::vector<float> operator()(std::span<const float> x, std::span<const int64_t> shape,
                                std::span<const float> rois) const;

  std::vector<int64_t> OutputShape(std::span<const int64_t> shape, int64_t boxes) const;
};

}  // namespace opserve::reference
