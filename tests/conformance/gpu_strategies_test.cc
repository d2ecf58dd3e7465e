// The kernels that a GPU keeps for large requests, on the smallest that reach them.
// tests/unit/recipe_test.cc shows that such shapes do.
#include <vector>

#include "tests/conformance/detection_calls.h"
#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

using enum Type;

class GpuStrategies : public Detection {};
OPSERVE_INSTANTIATE(GpuStrategies,
                    (std::vector<Target>{{BackendKind::kOpenCl}, {BackendKind::kGles}}));

TEST_P(GpuStrategies, ShortRowsThroughSharedMemory) {
  for (const int64_t length : {5, 16, 17, 33, 64}) {
    Array x = Array::Uniform({32'771, length}, -12, 12);
    x.Set(3 * length - 1, kNan);
    x.Set(9 * length, kInf);
    Check({"softmax", x});
  }
  Check({"log_softmax", Array::Uniform({32'769, 7}, -12, 12, {kFp16})});
  Check({"softmax", Array::Uniform({32'770, 21}, -6, 6, {kInt8, 0.05F, 3})});
}

TEST_P(GpuStrategies, ManyBytesToALane) {
  for (const Dims& shape : {Dims{31'301, 67}, {2099, 1000}, {257, 8189}}) {
    Array x = Array::Uniform(shape, 0, 3, {kUint8, 0.05F, 0});
    for (size_t i = 0; i < x.size(); i += 61) x.Set(i, RandomReal(3, 12));
    Check({"softmax", x});
  }
}

TEST_P(GpuStrategies, LinesInGroupsOfEverySize) {
  for (const Dims& shape : {Dims{2, 8193}, {2, 32'765}, {1, 40'001}, {1, 1025, 9}, {1, 4097, 9}}) {
    const Array x = Array::Uniform(shape, -12, 12);
    Check({"softmax(axis=1)", x});
    Check({"softmax(axis=1) | top_k(k=1, axis=1)", x});
  }
}

TEST_P(GpuStrategies, LongRowsInOneLaunch) {
  Array x = Array::Uniform({45, 32'771}, -12, 12);
  x.Set(2 * 32'771 - 1, kNan);
  for (size_t i = 0; i < 20'000; ++i) x.Set(i, -kInf);
  Check({"softmax", x});
  Check({"log_softmax", Array::Uniform({2, 163'837}, -12, 12, {kFp16})});
}

TEST_P(GpuStrategies, TheBestOfLinesInTrips) {
  for (const Dims& shape : {Dims{1031, 2051}, {2, 210'001}, {2, 2101, 501}, {1, 301, 7001}}) {
    Check({"argmax(axis=1)", Array::Uniform(shape, -6, 6, {kInt8, 0.05F, 3})});
  }
  Check({"softmax(axis=0) | top_k(k=1, axis=0)", Array::Uniform({40'001, 5}, -12, 12)});
}

// Comparing floats would get these wrong.
TEST_P(GpuStrategies, TheBestAmongZerosAndNans) {
  for (const std::vector<float>& rare : {std::vector{0.0F, -0.0F, 1e-42F, 2e-42F}, {-kNan, kInf}}) {
    for (const Dims& shape : {Dims{2, 210'001}, {1, 40'001, 5}}) {
      Array x = Array::Uniform(shape, -9, -1);
      for (size_t i = 0; i < x.size(); i += 1009) x.Set(i, rare[i % rare.size()]);
      Check({"argmax(axis=1)", x});
    }
  }
}

// Each chunk has many of the type's highest and lowest values, which have the extreme ranks.
TEST_P(GpuStrategies, HistogramsOfIntegers) {
  for (const Array& x : {Array::Uniform({2, 70'001}, -9, 15, {kUint8, 0.05F, 30}),
                         Array::Uniform({2, 70'001}, -33, 33, {kInt16, 0.001F, 30})}) {
    for (const char* model : {"top_k(k=70)", "top_k(k=1024, largest=false)"}) Check({model, x});
  }
}

TEST_P(GpuStrategies, ColumnsThroughScratch) {
  Check({"top_k(k=70, axis=1)", Array::Uniform({3, 5001, 141}, -6, 6, {kInt8, 0.05F, 3})});
  Check({"softmax(axis=0) | top_k(k=70, axis=0)", Array::Uniform({300'001, 7}, -12, 12)});
}

TEST_P(GpuStrategies, ChunksThatALaunchAddsUp) {
  Check({"softmax", Array::Uniform({2, 170'001}, -12, 12)});
  Check({"softmax(axis=0)", Array::Uniform({40'001, 5}, -12, 12)});
  Array bytes = Array::Uniform({40'001, 5}, 0, 1, {kUint8, 0.05F, 0});
  for (size_t i = 0; i < bytes.size(); i += 4001) bytes.Set(i, RandomReal(9, 12));
  Check({"softmax(axis=0)", bytes});
}

TEST_P(GpuStrategies, ShortSortsInSmallGroups) {
  Check({"top_k(k=50)", Array::Uniform({16'401, 128}, -9, 9)});
  Check({"top_k(k=50)", Array::Uniform({8401, 251}, -9, 9)});
}

// Lanes that added the softmax's sum in different orders would give these different last bits.
TEST_P(GpuStrategies, EqualLogitsGetEqualProbabilities) {
  Array x = Array::Uniform({1000, 8}, -9, 0);
  for (size_t i = 0; i < x.size(); i += 41) x.Set(i, 1);
  const std::optional<Array> values = Check({"softmax(axis=0) | top_k(k=20, axis=0)", x});
  ASSERT_TRUE(values);
  for (size_t i = 8; i < values->size(); ++i) EXPECT_EQ((*values)[i], (*values)[i - 8]) << i;
}

// Each digit of the rank, and then of the position, is needed to tell these apart.
TEST_P(GpuStrategies, HistogramsOfCrowdedLines) {
  for (const Dims& shape : {Dims{2, 9001}, {1, 70'001}, {1, 3001, 3}}) {
    for (const Array& x : {Array::Uniform(shape, 1, 1.1F), Array::Uniform(shape, 1, 1.000001F),
                           Array::Filled(shape, 3)}) {
      for (const int k : {70, 1024, 1025}) Check({fmt::format("top_k(k={}, axis=1)", k), x});
    }
  }
}

// The best elements fill whole lanes, so as many reach the cutoff as can.
TEST_P(GpuStrategies, TheMostEntriesThatFewCanNeed) {
  for (const auto& [length, team] : {std::pair{256, 8}, {1024, 32}, {4096, 128}}) {
    Array x = Array::Blank({3, length});
    for (size_t i = 0; i < x.size(); ++i) {
      x.Set(i, RandomReal(0, 1) - static_cast<float>(i / 4 % team));
    }
    for (const int k : {2, team / 4, team / 4 + 1}) Check({fmt::format("top_k(k={})", k), x});
  }
}

constexpr RoiCase kCrowded = {.channels = 70, .height = 40, .width = 45, .pooled_h = 5};

TEST_P(GpuStrategies, TilesAndWindows) {
  const std::vector<Box> boxes = kCrowded.RandomBoxes(400);
  for (const RoiStyle style : kRoiStyles) Check(kCrowded.Make(style, boxes));
  for (const AlignStyle style : kAlignStyles) Check(kCrowded.Align(style, boxes));

  for (const std::vector<float>& cells :
       {std::vector{0.0F, -0.0F, -1.0F, -1.0F}, SpecialFloats()}) {
    Request request = kCrowded.Make({}, boxes);
    request.x = Array::Among(request.x.shape, cells);
    Check(request);
  }
}

TEST_P(GpuStrategies, SeveralBinsToALane) {
  for (const int64_t side : {7, 9}) {
    const RoiCase roi = {.channels = 65, .pooled_h = side, .pooled_w = side};
    const std::vector<Box> boxes = roi.RandomBoxes(650);
    Check(roi.Make({.nhwc = side == 9}, boxes));
    Check(roi.Align({.nhwc = side == 7}, boxes));
  }
}

TEST_P(GpuStrategies, SeveralLanesToABin) {
  for (const int64_t side : {1, 3}) {
    const RoiCase roi = {
        .channels = 5, .height = 270, .width = 301, .pooled_h = side, .pooled_w = 1};
    std::vector<Box> boxes = roi.RandomBoxes(4);
    boxes.push_back({0, 0, 0, 300, 269});
    Check(roi.Make({.nhwc = side == 1}, boxes));
    Check(roi.Align({.nhwc = side == 3}, boxes));
  }
}

// Bands of 8, 3 and 2 rows. Infinite cells must reach only the pixels that weigh them.
TEST_P(GpuStrategies, BandsOfSeveralRows) {
  for (const int64_t height : {9, 45, 70}) {
    Array x = Array::Uniform({2, 37, height, 21}, -9, 9);
    for (size_t i = 0; i < x.size(); i += 997)
      x.Set(i, i % 3 == 0 ? kNan : (i % 3 == 1 ? kInf : -kInf));
    Check({"resize(height=97, width=301, align_corners=true)", x});
    Check({"resize(height=99, width=301) | argmax(axis=1)", x});
  }
  Check({"resize(height=99, width=301, layout=nhwc)", Array::Uniform({2, 9, 21, 37}, -9, 9)});
}

TEST_P(GpuStrategies, BandsOfOneLaneAndOfATeam) {
  for (const int side : {9, 100, 730}) {
    Check({fmt::format("resize(height={0}, width={0}) | argmax(axis=1)", side),
           Array::Uniform({1, side > 100 ? 3 : 37, 20, 21}, -9, 9)});
  }
}

// Boxes of 20 by 20 in a square of this `side`.
std::vector<reference::Candidate> Scattered(int count, float side) {
  std::vector<reference::Candidate> candidates(count);
  for (reference::Candidate& one : candidates) {
    const float x = RandomReal(0, side);
    const float y = RandomReal(0, side);
    one = {{x, y, x + 20, y + 20}, RandomReal(0, 1)};
  }
  return candidates;
}

TEST_P(GpuStrategies, SuppressionAcrossPanels) { Expect(NmsCall({}, Scattered(2500, 300))); }

// Shapes for a race detector, which is slow. Its device has one compute unit and groups of 64, so
// these are large enough to reach every kernel.
class EveryKernel : public Detection {};
OPSERVE_INSTANTIATE(EveryKernel, std::vector<Target>{{BackendKind::kOpenCl}});

TEST_P(EveryKernel, Activations) {
  Check({"gelu", Array::Uniform({1031}, -9, 9, {kFp16})});
  Check({"sigmoid", Array::Uniform({1031}, -9, 9, {kUint8, 0.1F, 128})});
}

TEST_P(EveryKernel, Softmaxes) {
  for (const Dims& shape :
       {Dims{5, 67}, {259, 7}, {17, 1001}, {1, 2051}, {2, 2051}, {2, 9, 5}, {1, 1101, 5}}) {
    Check({"softmax(axis=1)", Array::Uniform(shape, -9, 9)});
    Check({"softmax(axis=1)", Array::Uniform(shape, -9, 9, {kInt8, 0.1F, 0})});
  }
}

TEST_P(EveryKernel, Selections) {
  for (const Dims& shape : {Dims{5, 67}, {1, 2051}, {2, 9, 5}}) {
    for (const int k : {1, 5, 70}) {
      Check(
          {fmt::format("softmax(axis=1) | top_k(k={}, axis=1)", k), Array::Uniform(shape, -9, 9)});
    }
  }
  for (const int k : {1, 70}) {
    Check({fmt::format("top_k(k={}, axis=0)", k), Array::Uniform({3301, 5}, -9, 9)});
  }
  Check({"argmax(axis=0)", Array::Uniform({25'001, 5}, -9, 9)});
  for (const int k : {1, 5, 70}) {
    Check({fmt::format("top_k(k={})", k), Array::Uniform({3, 1101}, -9, 9, {kInt8, 0.1F, 0})});
  }
  for (const int k : {70, 1025}) Check({fmt::format("top_k(k={})", k), Array::Filled({1101}, 2)});
}

TEST_P(EveryKernel, Regions) {
  const RoiCase roi = {.images = 1, .channels = 9, .pooled_h = 2, .pooled_w = 3};
  for (const int count : {2, 30}) {
    const std::vector<Box> boxes(count, {0, 1, 1, 15, 11});
    Check(roi.Make({.nhwc = count == 2}, boxes));
    Check(roi.Align({.nhwc = count > 2}, boxes));
  }
  const RoiCase wide = {
      .images = 1, .channels = 1, .height = 260, .width = 260, .pooled_h = 1, .pooled_w = 1};
  Check(wide.Align({}, {{0, 0, 0, 259, 259}}));
  for (const char* rest : {")", ", layout=nhwc)", ") | argmax(axis=1)"}) {
    Check({std::string("resize(height=11, width=9") + rest, Array::Uniform({2, 5, 4, 5}, -9, 9)});
    Check({std::string("resize(height=43, width=39") + rest, Array::Uniform({2, 5, 4, 5}, -9, 9)});
  }
}

TEST_P(EveryKernel, Suppression) {
  Expect(NmsCall({}, Scattered(150, 70)));
  const reference::HeadLayout layout = {reference::Head::kYolov8, 2, 3, 70};
  Expect(DetectCall({0.5F}, layout, Array::Uniform(layout.Shape(), 0, 1)));
}

}  // namespace
}  // namespace opserve::conformance
