// roi_pool in FP32, bit for bit.
#include <limits>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

class RoiPool : public Conformance {
 protected:
  static void CheckEachStyle(const RoiCase& roi, const std::vector<Box>& boxes) {
    for (const RoiStyle style : kRoiStyles) Check(roi.Make(style, boxes));
  }

  static void CheckRandomBoxes(const RoiCase& roi, int count = 20) {
    CheckEachStyle(roi, roi.RandomBoxes(count));
  }

  // Each cell is one of `values`. Few boxes and many can take different paths.
  static void CheckCells(const std::vector<float>& values) {
    for (const RoiStyle style : kRoiStyles) {
      for (const auto& [channels, boxes] : {std::pair{1, 3}, {3, 60}, {37, 3}, {32, 60}}) {
        const RoiCase roi = {.channels = channels};
        Request request = roi.Make(style, roi.RandomBoxes(boxes));
        request.x = Array::Among(request.x.shape, values);
        Check(request);
      }
    }
  }
};
OPSERVE_INSTANTIATE(RoiPool, EveryTarget());

TEST_P(RoiPool, ChannelCounts) {
  for (const int64_t channels : {1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64, 65, 130, 256, 301}) {
    CheckRandomBoxes({.images = 3, .channels = channels});
  }
}

TEST_P(RoiPool, MapSizes) {
  for (const int64_t height : {1, 2, 50}) {
    for (const int64_t width : {1, 7, 68}) CheckRandomBoxes({.height = height, .width = width});
  }
}

TEST_P(RoiPool, PooledSizes) {
  for (const auto& [h, w] :
       {std::pair{1, 1}, {1, 9}, {7, 7}, {14, 14}, {64, 65}, {300, 2}, {1, 5000}}) {
    CheckRandomBoxes({.channels = 9, .pooled_h = h, .pooled_w = w}, 6);
  }
}

TEST_P(RoiPool, SpatialScales) {
  for (const float scale : {0.0625F, 0.3F, 1.0F / 3, 2.5F}) {
    CheckRandomBoxes({.spatial_scale = scale}, 200);
  }
}

TEST_P(RoiPool, BoxCounts) {
  for (const int count : {0, 1, 2, 1000}) CheckRandomBoxes({.images = 5}, count);
  CheckRandomBoxes({.channels = 1, .pooled_h = 1, .pooled_w = 2}, 70'001);
}

// A division that is off by one unit in the last place moves some of these edges.
TEST_P(RoiPool, BinEdgesForEveryExtent) {
  std::vector<Box> boxes;
  for (int extent = 0; extent < 256; ++extent)
    boxes.push_back({0, 0, 0, static_cast<float>(extent), 1});
  for (const int64_t bins : {3, 6, 7, 11, 14, 49}) {
    CheckEachStyle({.height = 1, .width = 260, .pooled_h = 1, .pooled_w = bins}, boxes);
  }
}

TEST_P(RoiPool, OutlyingInvertedAndHugeBoxes) {
  constexpr float kFar = 0x1p29F;
  CheckEachStyle({}, {{0, -9, -9, -2, -2},
                      {1, 17, 0, 30, 12},
                      {0, 0, 13, 16, 20},
                      {1, -5, -5, 40, 40},
                      {0, 9, 8, 2, 1},
                      {1, 4, 4, 4, 4},
                      {0, -0.5F, -1.5F, 2.5F, 0.49999997F},
                      {1, -kFar, -kFar, kFar, kFar},
                      {0, 3, 2, kFar, 1e8F},
                      {1, kFar, kFar, -kFar, -kFar}});
}

TEST_P(RoiPool, CoordinatesAtTheLimit) {
  constexpr float kLimit = 0x1p30F;
  Check(RoiCase{}.Make({}, {{0, -kLimit, -kLimit, kLimit, kLimit}, {1, kLimit, 0, -kLimit, 5}}));
  Check(RoiCase{}.Make({.arm = true}, {{0, kLimit, 0, 2 * kLimit, 5}, {1, 0, 0, kLimit, kLimit}}));
}

TEST_P(RoiPool, NanNeverWins) {
  CheckCells({kNan, kNan, -kNan, -3, 2});
  CheckCells({kNan});
}

TEST_P(RoiPool, TheMaximumStartsFromTheLowestFiniteFloat) {
  CheckCells({-kInf, -kInf, -kInf, -kInf, kNan, -kMax, -1e38F, kInf});
  CheckCells({-kInf});
}

TEST_P(RoiPool, TheFirstOfEqualZerosWins) { CheckCells({0.0F, -0.0F, -1}); }

TEST_P(RoiPool, SubnormalCellsKeepTheirBits) {
  CheckCells({0, 0, -1e-40F, std::numeric_limits<float>::denorm_min(), 1e-40F, -1});
}

TEST_P(RoiPool, BinsOfMoreThan65535Cells) {
  for (const auto& [height, width] : {std::pair{300, 310}, {800, 810}, {1, 70'001}, {70'001, 1}}) {
    const RoiCase roi = {
        .images = 1, .height = height, .width = width, .pooled_h = 1, .pooled_w = 1};
    const Box whole = {0, 0, 0, static_cast<float>(width), static_cast<float>(height)};
    for (const RoiStyle style : kRoiStyles) {
      Request request = roi.Make(style, {whole, {0, 0, 0, 2, 2}, whole});
      request.x.Set(request.x.size() - 1, 99);  // A loop that ends early misses this cell.
      Check(request);
    }
  }
}

TEST_P(RoiPool, EveryNumericTypeOfBoxes) {
  using enum DataType;
  for (const DataType type : {kUint8, kUint16, kUint32, kUint64, kInt8, kInt16, kInt32, kInt64,
                              kFp16, kBf16, kFp32, kFp64}) {
    const bool is_unsigned = NameOf(type).starts_with('U');
    std::vector<Box> boxes = {{1, 2, 3, 11, 9}, {0, 0, 1, 16, 12}};
    boxes.push_back(is_unsigned ? Box{1, 5, 4, 200, 130} : Box{1, -3, -2, 8, 7});
    if (IsFloat(type)) boxes.push_back({0, 1.5F, 0.25F, 9.5F, 7.75F});
    for (const RoiStyle style : kRoiStyles) {
      Request request = RoiCase{}.Make(style, boxes);
      if (request.rois) request.rois->type = type;
      Check(request);
    }
  }
}

TEST_P(RoiPool, EmptyMaps) {
  const std::vector<Box> boxes = {{0, 0, 0, 4, 4}};
  CheckEachStyle({.channels = 0}, boxes);
  CheckEachStyle({.height = 0}, boxes);
  CheckEachStyle({.width = 0}, boxes);
  CheckEachStyle({.images = 0}, {});
}

}  // namespace
}  // namespace opserve::conformance
