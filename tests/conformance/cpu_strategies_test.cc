// The shapes and data at which the CPU's selection, region and suppression kernels change strategy.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "tests/conformance/detection_calls.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

using enum Type;

std::vector<Target> CpuTargets() {
  std::vector<Target> targets = EveryTarget();
  std::erase_if(targets, [](const Target& target) { return target.backend != BackendKind::kCpu; });
  return targets;
}

class CpuSelection : public Conformance {
 protected:
  static void CheckBothWays(const Array& x, int64_t k, const std::string& before = "") {
    for (const bool largest : {true, false}) {
      Check({fmt::format("{}top_k(k={}, axis=1, largest={})", before, k, largest), x});
    }
  }
};
OPSERVE_INSTANTIATE(CpuSelection, CpuTargets());

// Slices in lanes, columns in lanes, and one line at a time; each with a short last block.
TEST_P(CpuSelection, EachWayToFillTheLanes) {
  for (const Dims& shape : {Dims{257, 9, 1},
                            {33, 70, 1},
                            {49, 11, 3},
                            {17, 146, 7},
                            {17, 147, 7},
                            {2, 9, 531},
                            {1, 131, 15},
                            {1, 300, 67},
                            {19, 520, 1},
                            {3, 777, 2}}) {
    for (const int64_t k : {1, 2, 7, 40}) {
      CheckBothWays(Array::Among(shape, SpecialFloats()), k);
      CheckBothWays(Array::Uniform(shape, -9, 9), k, "softmax(axis=1) | ");
      CheckBothWays(Array::Uniform(shape, -9, 9, Typical(kInt8)), k, "log_softmax(axis=1) | ");
    }
  }
}

// The kernels first hope for no NaN. Opposite infinities look like one to them.
TEST_P(CpuSelection, ALateNanOrOppositeInfinities) {
  for (const Dims& shape : {Dims{40, 9, 1}, {2, 200, 35}, {25, 1000, 1}, {2, 9001, 1}}) {
    for (const std::vector<float>& rare : {std::vector{kNan}, {kInf, -kInf}}) {
      Array x = Array::Uniform(shape, -9, 9);
      for (size_t i = 150; i < x.size(); i += 61) x.Set(i, rare[i % rare.size()]);
      Check({"argmax(axis=1)", x});
      CheckBothWays(x, 3);
    }
  }
}

// The elements past a line's end belong to the next, which is better throughout.
TEST_P(CpuSelection, LinesStayApart) {
  for (const int64_t length : {63, 64, 65, 127, 191, 193, 1001}) {
    Array x = Array::Blank({4, length});
    for (size_t i = 0; i < x.size(); ++i)
      x.Set(i, std::floor(static_cast<float>(i) / length) + RandomReal(0, 1));
    for (const int64_t k : {1, 6, 30}) CheckBothWays(x, k);
  }
}

// Lines that are chosen from together are padded to the longest shortlist.
TEST_P(CpuSelection, ShortlistsOfEveryLength) {
  constexpr int64_t kLength = 700;
  Array x = Array::Uniform({27, kLength}, -9, 9);
  const std::vector<float> constants = {-kInf, kNan, kInf, 0};
  for (int64_t i = 0; i < 4 * kLength; ++i)
    x.Set(i + i / kLength * 5 * kLength, constants[i / kLength]);
  for (const int64_t k : {5, 16, 17}) {
    CheckBothWays(x, k);
    CheckBothWays(x, k, "softmax | ");
  }
}

// Few groups have a peak, so the floor starts low and must rise again and again.
TEST_P(CpuSelection, AFloorThatRises) {
  for (const float rest : {-kInf, kNan, 0.0F}) {
    Array x = Array::Filled({2, 9000}, rest);
    for (size_t i = 0; i < x.size(); i += 32) x.Set(i, static_cast<float>(i) * (i < 9000 ? 1 : -1));
    for (const int64_t k : {1, 3, 16, 300}) CheckBothWays(x, k);
  }
}

// A pivot is the median of nine evenly spaced ranks. Here those are always the lowest left, so the
// sort runs out of patience.
TEST_P(CpuSelection, TheWorstPivots) {
  constexpr int64_t kLength = 2000;
  Array x = Array::Filled({1, kLength}, kInf);
  std::vector<int64_t> left(kLength);
  for (int64_t i = 0; i < kLength; ++i) left[i] = i;
  for (float value = 0; left.size() > 9; ++value) {
    const size_t step = left.size() / 9;
    for (size_t i = 9; i-- > 0;) {
      x.Set(left[i * step], value);
      left.erase(left.begin() + static_cast<int64_t>(i * step));
    }
  }
  CheckBothWays(x, kLength);
}

class CpuRegions : public Conformance {
 protected:
  static void CheckEachOperator(const RoiCase& roi, const std::vector<Box>& boxes) {
    for (const RoiStyle style : kRoiStyles) Check(roi.Make(style, boxes));
    for (const AlignStyle style : kAlignStyles) Check(roi.Align(style, boxes));
  }

  static void CheckResize(const Dims& nchw, int64_t height, int64_t width, Encoding encoding = {}) {
    const Dims nhwc = {nchw[0], nchw[2], nchw[3], nchw[1]};
    for (const auto [corners, last] : kAlignStyles) {
      const std::string model =
          fmt::format("resize(height={}, width={}, align_corners={}, layout={})", height, width,
                      corners, last ? "nhwc" : "nchw");
      const Array x = Array::Uniform(last ? nhwc : nchw, -9, 9, encoding);
      Check({model, x});
      Check({fmt::format("{} | argmax(axis={})", model, last ? 3 : 1), x});
    }
  }
};
OPSERVE_INSTANTIATE(CpuRegions, CpuTargets());

// Boxes far apart get a window each, and samples far apart leave gaps in one.
TEST_P(CpuRegions, WindowsOnALargeMap) {
  for (const Type type : {kFp32, kUint8}) {
    for (const int64_t channels : {3, 33}) {
      RoiCase roi = {1, channels, 40, 150, 2, 3};
      roi.sampling_ratio = 1;
      roi.encoding = Typical(type);
      CheckEachOperator(roi, {{0, 1, 1, 4, 5}, {0, 144, 35, 149, 39}, {0, 70, 2, 72, 3}});
      CheckEachOperator(roi, {{0, 0, 0, 149, 39}, {0, 140, 38, 3, 2}});
    }
  }
}

TEST_P(CpuRegions, WideBinsAlongThePlanes) {
  for (const std::vector<float>& values : {std::vector{-1.0F, -2.0F, -3.0F, -4.0F, 0.0F, -0.0F},
                                           {kNan, -kInf},
                                           {kNan, kNan, kNan, -1, 1e-40F}}) {
    for (const int64_t channels : {1, 2}) {
      const RoiCase roi = {2, channels, 9, 131, 2, 2};
      for (const RoiStyle style : kRoiStyles) {
        Request request = roi.Make(style, roi.RandomBoxes(12));
        request.x = Array::Among(request.x.shape, values);
        Check(request);
      }
    }
  }
  const RoiCase narrow = {.channels = 1, .width = 300, .pooled_w = 2, .encoding = Typical(kFp16)};
  CheckEachOperator(narrow, narrow.RandomBoxes(5));
}

// Past four million values, results bypass the caches in whole lines.
TEST_P(CpuRegions, StreamedResults) {
  for (const int64_t side : {7, 19}) {
    const RoiCase roi = {1, 37, 3, 4, side, side};
    const std::vector<Box> boxes = roi.RandomBoxes(static_cast<int>(115'000 / (side * side)));
    Check(roi.Make({.nhwc = side == 19}, boxes));
  }
}

// Up to 64 samples in a bin are merged in lanes, where boxes of all sizes meet.
TEST_P(CpuRegions, BatchesOfBoxes) {
  for (const int ratio : {0, 5, 64, 65}) {
    const RoiCase roi = {.channels = 1, .width = 200, .pooled_w = 2, .sampling_ratio = ratio};
    for (const int count : {3, 4, 15, 16, 17, 35}) CheckEachOperator(roi, roi.RandomBoxes(count));
  }
}

// A vector of the result draws on one vector of the map, on two, on four, or on more.
TEST_P(CpuRegions, ResizeByEachFactor) {
  for (const int64_t from : {20, 37, 60, 110, 140, 400}) {
    for (const int64_t channels : {1, 3, 18}) {
      CheckResize({2, channels, from / 10, from}, 5, 37, Typical(from == 60 ? kInt16 : kFp32));
    }
  }
}

TEST_P(CpuRegions, ResizeInStrips) {
  CheckResize({1, 70, 2, 33}, 3, 131);
  CheckResize({1, 5, 4, 700}, 2, 1701, Typical(kBf16));
  CheckResize({1, 4100, 1, 2}, 1, 3);
}

class CpuSuppression : public Detection {};
OPSERVE_INSTANTIATE(CpuSuppression, CpuTargets());

// The worse box of each pair holds the better in a corner, with an IoU near the threshold. That
// puts its centre as far off as one that is dropped can be.
TEST_P(CpuSuppression, PairsAtTheEndOfTheirReach) {
  for (const float iou : {0.09F, 0.1F, 0.3F, 0.5F, 0.9F}) {
    for (const float unit : {1.0F, 1e-22F, 1e17F}) {
      std::vector<reference::Candidate> boxes;
      for (int i = 0; i < 400; ++i) {
        const float x = unit * RandomReal(-150, 150);
        const float y = unit * RandomReal(-150, 150);
        const float side = unit * RandomReal(2, 9);
        reference::Rectangle box = {x, y, x + side, y + side};
        boxes.push_back({box, RandomReal(1, 2), i});
        box[i % 4] += (i % 4 < 2 ? -side : side) * (RandomReal(0.98F, 1.005F) / iou - 1);
        boxes.push_back({box, RandomReal(0, 1), i});
      }
      Expect(NmsCall({iou}, boxes, {.classes = DataType::kInt32}));
      for (const float far : {1e30F, kInf}) {
        boxes.front().box = {0, 0, far, far};
        Expect(NmsCall({iou}, boxes, {.classes = DataType::kInt32}));
      }
    }
  }
}

// Boxes this small are listed in every cell, so the grid's budget runs out partway.
TEST_P(CpuSuppression, MoreBoxesThanTheGridHolds) {
  constexpr float kUnit = 1e-18F;
  std::vector<reference::Candidate> boxes;
  for (int i = 0; i < 1600; ++i) {
    const float x = kUnit * RandomReal(-300, 300);
    const float y = kUnit * RandomReal(-300, 300);
    for (const float side : {4 * kUnit, RandomReal(4, 7) * kUnit}) {
      boxes.push_back({{x, y, x + side, y + side}, RandomReal(0, 1)});
    }
  }
  Expect(NmsCall({0.5}, boxes));
}

// Scores are sorted in instalments, and the few results here take several.
TEST_P(CpuSuppression, FewResultsFromManyTies) {
  std::vector<reference::Candidate> boxes(3000);
  for (size_t i = 0; i < boxes.size(); ++i) {
    const float score = std::floor(RandomReal(0, 12));
    boxes[i] = {{20 * score, 0, 20 * score + 10, 10}, score};
  }
  for (const int64_t most : {1, 2, 11, 13}) Expect(NmsCall({.max_output = most}, boxes));
}

TEST(CpuScratch, IsCountedWhereItGrowsWithTheRequest) {
  constexpr int64_t kMany = 1 << 20;
  const auto scratch = [](const kernels::Operation& operation) {
    return kernels::cpu::ScratchBytes({.operation = operation, .indices = DataType::kInt32});
  };
  EXPECT_GE(scratch(kernels::Selection{{1, kMany, 1}, kMany}), 28 * kMany);
  EXPECT_LT(scratch(kernels::Selection{{1, kMany, 1}, 5}), 6 * kMany);
  EXPECT_EQ(scratch(kernels::Selection{{kMany, 1000, 1}, 5}), 0);
  EXPECT_EQ(scratch(kernels::Softmax{{1, kMany, 20}}), 0);

  kernels::Pooling op = {1, 32, 1024, 1024, 2, 64};
  op.boxes = 1;
  EXPECT_EQ(scratch(op), sizeof(float) * 32 * kMany);
  op.channels = kMany;
  op.height = op.width = 1;
  op.rule = kernels::BinRule::kResize;
  EXPECT_GE(scratch(kernels::ResizeArgmax{op}), sizeof(float) * 2 * 64 * kMany);
}

}  // namespace
}  // namespace opserve::conformance
