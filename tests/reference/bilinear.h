// roi_align and resize: sample positions in float32, sums in float64.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tests/reference/layout.h"

namespace opserve::reference {

// Both may be off by this share of the map's largest magnitude.
inline constexpr double kBilinearError = 1e-4;

struct RoiAlign {
  int64_t pooled_h = 1;
  int64_t pooled_w = 1;
  bool aligned = false;
  float spatial_scale = 1;
  int64_t sampling_ratio = 0;

  // `rois` holds five valid numbers for each box.
  std::vector<double> operator()(std::span<const float> x, const Layout& map,
                                 std::span<const float> rois) const;
};

struct Resize {
  int64_t height = 1;
  int64_t width = 1;
  bool align_corners = false;

  std::vector<double> operator()(std::span<const float> x, const Layout& map) const;
};

}  // namespace opserve::reference
