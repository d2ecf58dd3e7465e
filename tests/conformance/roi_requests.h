// Requests for roi_pool and roi_align, written once for their variants and layouts.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/conformance/array.h"
#include "tests/conformance/runner.h"

namespace opserve::conformance {

struct RoiStyle {
  bool arm = false;
  bool nhwc = false;
};

inline constexpr std::array<RoiStyle, 4> kRoiStyles = {
    {{false, false}, {false, true}, {true, false}, {true, true}}};

struct AlignStyle {
  bool aligned = false;
  bool nhwc = false;
};

inline constexpr std::array<AlignStyle, 4> kAlignStyles = {
    {{false, false}, {false, true}, {true, false}, {true, true}}};

// In the map's cells.
struct Box {
  float image;
  float x1;
  float y1;
  float x2;
  float y2;
};

struct RoiCase {
  int64_t images = 2;
  int64_t channels = 5;
  int64_t height = 13;
  int64_t width = 17;
  int64_t pooled_h = 3;
  int64_t pooled_w = 4;
  float spatial_scale = 1;
  int sampling_ratio = 0;
  Encoding encoding;

  // Some are inverted, some lie partly or wholly outside the map, and half have corners on whole or
  // half cells, where rounding ties.
  std::vector<Box> RandomBoxes(int count) const;

  // roi_pool and roi_align, on a random map.
  Request Make(RoiStyle style, const std::vector<Box>& boxes) const;
  Request Align(AlignStyle style, const std::vector<Box>& boxes) const;
};

}  // namespace opserve::conformance
