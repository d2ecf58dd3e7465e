// roi_align and resize.
#include <string>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

using enum Type;

class RoiAlign : public Conformance {
 protected:
  static void CheckEachStyle(const RoiCase& roi, const std::vector<Box>& boxes) {
    for (const AlignStyle style : kAlignStyles) Check(roi.Align(style, boxes));
  }

  static void CheckEachRatio(RoiCase roi, const std::vector<Box>& boxes) {
    for (const int ratio : {0, 1, 2, 3}) {
      roi.sampling_ratio = ratio;
      CheckEachStyle(roi, boxes);
    }
  }

  static void CheckRandomBoxes(const RoiCase& roi, int count = 20) {
    CheckEachStyle(roi, roi.RandomBoxes(count));
  }
};
OPSERVE_INSTANTIATE(RoiAlign, TargetsWithEveryOperator());

// On a ramp, a bin's mean is the position of its centre.
TEST_P(RoiAlign, AlignedShiftsByHalfACell) {
  const Array ramp = Array::Of({0, 1, 2, 3, 4, 5}, {1, 1, 1, 6}, {});
  const Boxes box = {{0, 1, 0, 5, 1}};
  CheckValues({"roi_align(pooled_h=1, pooled_w=2, aligned=false)", ramp, box}, {2, 4}, 5e-4);
  CheckValues({"roi_align(pooled_h=1, pooled_w=2, aligned=true)", ramp, box}, {1.5, 3.5}, 5e-4);
}

TEST_P(RoiAlign, SamplingRatiosAndSpatialScales) {
  for (const float scale : {1.0F, 0.0625F, 0.3F, 2.5F}) {
    const RoiCase roi = {.spatial_scale = scale};
    CheckEachRatio(roi, roi.RandomBoxes(200));
  }
  CheckRandomBoxes({.sampling_ratio = 40});
}

TEST_P(RoiAlign, ChannelCounts) {
  for (const int64_t channels : {1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 256, 301}) {
    CheckRandomBoxes({.images = 3, .channels = channels});
  }
}

TEST_P(RoiAlign, MapSizes) {
  for (const int64_t height : {1, 2, 50}) {
    for (const int64_t width : {1, 7, 68}) CheckRandomBoxes({.height = height, .width = width});
  }
}

TEST_P(RoiAlign, PooledSizes) {
  for (const auto& [h, w] : {std::pair{1, 1}, {7, 7}, {14, 14}, {64, 65}, {300, 2}, {1, 5000}}) {
    CheckRandomBoxes({.channels = 9, .pooled_h = h, .pooled_w = w}, 6);
  }
}

TEST_P(RoiAlign, BoxCounts) {
  for (const int count : {0, 1, 2, 1000}) CheckRandomBoxes({.images = 5}, count);
  const RoiCase roi = {.channels = 1, .pooled_h = 1, .pooled_w = 2};
  Check(roi.Align({}, roi.RandomBoxes(70'001)));
}

TEST_P(RoiAlign, OutlyingInvertedAndTinyBoxes) {
  CheckEachRatio({}, {{0, -9, -9, -2, -2},
                      {1, 18, 0, 30, 12},
                      {1, -5, -5, 40, 40},
                      {0, -300, -200, 400, 500},
                      {0, 9, 8, 2, 1},
                      {1, 9, 1, 2, 8},
                      {0, 30, 30, -9, -9},
                      {1, 4, 4, 4, 4},
                      {0, 4.3F, 5.6F, 4.3001F, 5.6001F},
                      {1, 0, 0, 1e-30F, 1e-30F}});
}

// A sample counts in full up to one cell outside the map, and not at all beyond.
TEST_P(RoiAlign, SamplesOnTheEdge) {
  std::vector<Box> boxes;
  for (const float at : {-2.0F, -1.5F, -1.0F, -0.5F, 7.0F, 7.5F, 8.0F, 8.5F}) {
    for (const float x : {at - 1e-6F, at, at + 1e-6F}) {
      boxes.insert(boxes.end(), {{0, x, 2, x, 3}, {1, 2, x, 3, x + 1}});
    }
  }
  CheckEachRatio({.height = 8, .width = 8, .pooled_h = 1, .pooled_w = 1}, boxes);
}

// The cells are all positive, so that a loop that ends early or a sum that drifts shows.
TEST_P(RoiAlign, BinsOfMoreThan65535Cells) {
  for (const auto& [height, width] : {std::pair{300, 310}, {1, 70'001}, {70'001, 1}}) {
    const RoiCase roi = {
        .images = 1, .channels = 2, .height = height, .width = width, .pooled_h = 1, .pooled_w = 1};
    const Box whole = {0, 0, 0, static_cast<float>(width), static_cast<float>(height)};
    for (const AlignStyle style : kAlignStyles) {
      Request request = roi.Align(style, {whole, {0, 0, 0, 2, 2}});
      request.x = Array::Uniform(request.x.shape, style.aligned ? 1.1F : 0.9F, 1.1F);
      Check(request);
    }
  }
}

TEST_P(RoiAlign, EmptyMaps) {
  const std::vector<Box> boxes = {{0, 0, 0, 4, 4}};
  CheckEachStyle({.channels = 0}, boxes);
  CheckEachStyle({.height = 0}, boxes);
  CheckEachStyle({.width = 0}, boxes);
  CheckEachStyle({.images = 0}, {});
}

TEST_P(RoiAlign, NarrowTypes) {
  for (const Type type : {kFp16, kUint8}) {
    for (const int64_t channels : {1, 3, 16, 37}) {
      CheckRandomBoxes({.channels = channels, .pooled_w = 3, .encoding = Typical(type)}, 31);
    }
  }
}

struct ResizeCase {
  int64_t images = 2;
  int64_t channels = 3;
  int64_t from_h = 7;
  int64_t from_w = 9;
  int64_t to_h = 20;
  int64_t to_w = 31;
  Encoding encoding;

  Request Make(bool align_corners, bool nhwc) const {
    const Dims shape =
        nhwc ? Dims{images, from_h, from_w, channels} : Dims{images, channels, from_h, from_w};
    return {fmt::format("resize(height={}, width={}, align_corners={}, layout={})", to_h, to_w,
                        align_corners, nhwc ? "nhwc" : "nchw"),
            Array::Uniform(shape, -11, 11, encoding)};
  }

  Request Mask(bool align_corners, bool nhwc, std::string_view index_type) const {
    Request request = Make(align_corners, nhwc);
    request.model += fmt::format(" | argmax(axis={}, index_dtype={})", nhwc ? -1 : 1, index_type);
    return request;
  }
};

class Resize : public Conformance {
 protected:
  static void CheckEachStyle(const ResizeCase& resize) {
    for (const auto [corners, nhwc] : kAlignStyles) Check(resize.Make(corners, nhwc));
  }

  static void CheckMasks(const ResizeCase& resize, std::string_view type = "UINT8") {
    for (const auto [corners, nhwc] : kAlignStyles) Check(resize.Mask(corners, nhwc, type));
  }
};
OPSERVE_INSTANTIATE(Resize, TargetsWithEveryOperator());

TEST_P(Resize, AlignsCentresOrCorners) {
  const Array x = Array::Of({0, 12}, {1, 1, 1, 2}, {});
  CheckValues({"resize(height=1, width=4)", x}, {0, 3, 9, 12}, 12e-4);
  CheckValues({"resize(height=1, width=4, align_corners=true)", x}, {0, 4, 8, 12}, 12e-4);
}

TEST_P(Resize, UpAndDown) {
  const std::vector<std::pair<int, int>> sides = {{1, 1},  {1, 5},  {6, 1},   {7, 7},
                                                  {8, 16}, {5, 67}, {64, 32}, {131, 9}};
  for (const auto& [from_h, to_h] : sides) {
    for (const auto& [from_w, to_w] : sides) {
      CheckEachStyle({.from_h = from_h, .from_w = from_w, .to_h = to_h, .to_w = to_w});
    }
  }
}

// The scale is a power of two, so positions this far along are still exact in float32.
TEST_P(Resize, LongSides) {
  for (const auto [corners, nhwc] : kAlignStyles) {
    const int64_t to = corners ? 80'001 : 80'004;
    Check(ResizeCase{1, 2, 1, 20'001, 2, to}.Make(corners, nhwc));
    Check(ResizeCase{1, 2, to, 2, 20'001, 1}.Make(corners, nhwc));
  }
}

TEST_P(Resize, ChannelAndImageCounts) {
  for (const int64_t channels : {0, 1, 2, 4, 7, 16, 17, 65, 301}) {
    CheckEachStyle({.channels = channels});
  }
  CheckEachStyle({.images = 0});
  CheckEachStyle({70'001, 1, 1, 2, 1, 3});
}

TEST_P(Resize, NarrowTypes) {
  for (const Type type : {kBf16, kUint8}) {
    for (const int64_t channels : {1, 3, 16}) {
      CheckEachStyle({.channels = channels, .to_h = 11, .encoding = Typical(type)});
    }
  }
}

TEST_P(Resize, IntoAMask) {
  for (const int64_t channels : {1, 2, 21, 150, 256}) CheckMasks({.channels = channels, .to_h = 9});
  for (const char* type : {"INT32", "INT64"}) CheckMasks({.channels = 300}, type);
  CheckMasks({.from_h = 40, .from_w = 50, .to_h = 13, .to_w = 1});
  CheckMasks({.images = 0});
  CheckMasks({.channels = 21, .to_h = 9, .encoding = Typical(kInt8)});
  Check(ResizeCase{1, 21, 33, 33, 257, 259}.Mask(false, false, "UINT8"));
}

TEST_P(Resize, IntoAMaskWithTiesAndNan) {
  const std::string model = "resize(height=3, width=5) | argmax(axis=1)";
  const auto channels = [](const std::vector<float>& values) {
    return Array::Of(values, {1, std::ssize(values) / 2, 1, 2}, {});
  };
  CheckIndices({model, channels({-9, -9, -1, -2, -1, -2})}, Dims(15, 1));
  CheckIndices({model, channels({9, 9, 1, 2, kNan, kNan, kNan, kNan})}, Dims(15, 2));
}

TEST_P(Resize, IntoAMaskInOneLaunch) {
  for (const char* type : {"UINT8", "INT64"}) {
    CheckOneLaunch(ResizeCase{.channels = 21}.Mask(false, false, type));
  }
}

TEST_P(Resize, AMaskedCellStaysOutOfItsNeighbours) {
  const Array x = Array::Of({1, 2, 3, 4, 0, 0, 0, -kInf}, {1, 2, 2, 2}, {});
  CheckIndices({"resize(height=2, width=2) | argmax(axis=1)", x}, Dims(4, 0));
}

}  // namespace
}  // namespace opserve::conformance
