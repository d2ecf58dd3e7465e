// nms and detect, exactly.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <set>
#include <vector>

#include "tests/conformance/detection_calls.h"

namespace opserve::conformance {
namespace {

using enum DataType;
using enum reference::BoxFormat;
using enum reference::Head;
using reference::Candidate;
using reference::HeadLayout;
using reference::Rectangle;
using Candidates = std::vector<Candidate>;

constexpr NmsTypes kWithClasses = {.classes = kInt32};
constexpr std::array kHeads = {kYolov5, kYolov8};

template <typename T>
T Pick(const std::vector<T>& values) {
  return values[RandomInteger(0, std::ssize(values) - 1)];
}

// As cx, cy, w, h: a rough box round one of `objects`, which lie in rows and overlap a little.
Rectangle Sighting(int64_t objects) {
  const std::ldiv_t place = std::ldiv(RandomInteger(0, objects - 1), 30);
  return {static_cast<float>(30 * place.rem) + RandomReal(-6, 6),
          static_cast<float>(30 * place.quot) + RandomReal(-6, 6), RandomReal(25, 50),
          RandomReal(25, 50)};
}

Candidates Crowd(int64_t count, int64_t objects, int64_t classes = 1) {
  Candidates crowd(count);
  for (Candidate& one : crowd) {
    one = {Corners(Sighting(objects), kCxcywh), RandomReal(-1, 1), RandomInteger(0, classes - 1)};
  }
  return crowd;
}

// Boxes 10 wide and `pitch` apart, each worse than the last, in a random order.
Candidates Queue(int count, int pitch) {
  Candidates queue(count);
  for (int i = 0; i < count; ++i) {
    const auto x = static_cast<float>(i * pitch);
    queue[i] = {{x, 0, x + 10, 10}, -x};
  }
  std::shuffle(queue.begin(), queue.end(), Random());
  return queue;
}

// Pairs of every size, each a class of its own, whose IoU is within a few floats of `iou`.
Candidates PairsNear(double iou) {
  Candidates pairs;
  for (int shape = 0; shape < 60; ++shape) {
    const float unit = std::ldexp(1.0F, static_cast<int>(RandomInteger(-30, 30)));
    const float width = unit * RandomReal(1, 2);
    const float height = unit * RandomReal(1, 9);
    const auto shift = static_cast<float>(width * (1 - iou) / (1 + iou));
    for (int nudge = -3; nudge <= 3; ++nudge) {
      const float x = shift + unit * 0x1p-24F * static_cast<float>(nudge);
      const int64_t label = std::ssize(pairs);
      pairs.push_back({{0, 0, width, height}, RandomReal(0, 1), label});
      pairs.push_back({{x, 0, shift + width, height}, RandomReal(0, 1), label});
    }
  }
  return pairs;
}

// About `share` of the anchors have a likely class.
Array HeadOutput(const HeadLayout& layout, float share = 0.3F, Encoding encoding = {}) {
  Array x = Array::Uniform(layout.Shape(), 0, 0.2F, encoding);
  for (int64_t image = 0; image < layout.images; ++image) {
    for (int64_t anchor = 0; anchor < layout.anchors; ++anchor) {
      const auto set = [&](int64_t field, float real) {
        x.Set(layout.Index(image, anchor, field), real);
      };
      const Rectangle box = Sighting(40);
      for (int i = 0; i < 4; ++i) set(i, box[i] / 1000);
      if (layout.head == kYolov5) set(4, RandomReal(0.2F, 1));
      if (RandomReal(0, 1) < share) {
        set(RandomInteger(layout.first_class(), layout.fields() - 1), RandomReal(0.2F, 1));
      }
    }
  }
  return x;
}

// Sets `field` of every anchor to one of `values`.
void Scatter(const std::vector<float>& values, const HeadLayout& layout, int64_t field, Array& x) {
  for (int64_t i = 0; i < layout.images * layout.anchors; ++i) {
    x.Set(layout.Index(i / layout.anchors, i % layout.anchors, field), Pick(values));
  }
}

class Nms : public Detection {};
OPSERVE_INSTANTIATE(Nms, TargetsWithEveryOperator());

TEST_P(Nms, BoxCounts) {
  for (const int64_t count :
       {0, 1, 2, 31, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1025, 4097}) {
    Expect(NmsCall({}, Crowd(count, 1 + count / 4)));
  }
}

TEST_P(Nms, DenseClusters) {
  for (const double iou : {0.0, 0.3, 0.7, 0.9, 1.0}) Expect(NmsCall({iou}, Crowd(1500, 3)));
  Expect(NmsCall({}, Queue(1000, 0)));
}

// Each box's fate depends on that of every box before it.
TEST_P(Nms, ADroppedBoxDropsNoOther) {
  for (const int pitch : {1, 2, 3}) Expect(NmsCall({}, Queue(2000, pitch)));
}

TEST_P(Nms, TiesZerosAndInfiniteScores) {
  for (const std::vector<float>& scores :
       {std::vector{0.5F}, {0.0F, -0.0F}, {kInf, kMax, 1, 1e-40F, 0, -1e-40F, -kMax, -kInf}}) {
    Candidates crowd = Crowd(700, 200);
    for (Candidate& one : crowd) one.score = Pick(scores);
    Expect(NmsCall({}, crowd));
    for (const float least : {0.0F, -0.0F, -kMax, kMax}) Expect(NmsCall({0.5, least}, crowd));
  }
}

TEST_P(Nms, IousAtAndBesideTheThreshold) {
  for (const double iou : {0.5, 0.3, 1.0 / 3, 0.45, 0.7, 0.0, 1.0}) {
    const Candidates pairs = PairsNear(iou);
    std::set<float> present;
    for (size_t i = 0; i < pairs.size(); i += 2) {
      present.insert(reference::Iou(pairs[i].box, pairs[i + 1].box));
    }
    const auto at = static_cast<float>(iou);
    // The floats next to 0 and 1 are out of these pairs' reach, so the nearest IoU stands in.
    const float below = iou == 1 ? *--present.lower_bound(1) : std::nextafter(at, 0.0F);
    const float above = iou == 0 ? *present.upper_bound(0) : std::nextafter(at, 1.0F);
    ASSERT_TRUE(present.contains(below) && present.contains(at) && present.contains(above)) << iou;

    // The threshold is a double, so the doubles beside a float are on different sides of it.
    const double exact = at;
    for (const double threshold : std::set<double>{iou, below, std::nextafter(exact, 0.0), exact,
                                                   std::nextafter(exact, 1.0), above}) {
      Expect(NmsCall({threshold}, pairs, kWithClasses));
    }
  }
}

TEST_P(Nms, EmptyAndInvertedBoxesInEachFormat) {
  Candidates crowd = Crowd(600, 1);
  for (Candidate& one : crowd) {
    for (float& number : one.box) number = Pick<float>({-2, -0.0F, 0, 1, 3, 4});
  }
  for (const reference::BoxFormat format : {kXyxy, kXywh, kCxcywh}) {
    for (const double iou : {0.0, 0.5}) Expect(NmsCall({iou, {}, {}, format}, crowd));
  }
}

TEST_P(Nms, AreasThatOverflowAndIousThatVanish) {
  Candidates pairs = Crowd(1000, 1, 300);
  for (Candidate& one : pairs) {
    const auto size = Pick<float>({0x1p-50F, 1e-3F, 0x1p20F, 0x1p40F, 0x1p63F, 0x1p64F, kInf});
    one.box = {0, 0, size * RandomReal(1, 2), size * RandomReal(1, 2)};
  }
  for (const double iou : {0.0, 1e-30, 0.5}) Expect(NmsCall({iou}, pairs, kWithClasses));
}

TEST_P(Nms, BoxFormats) {
  Candidates crowd = Crowd(900, 1);
  for (Candidate& one : crowd) one.box = Sighting(60);
  for (const reference::BoxFormat format : {kXywh, kCxcywh}) {
    Expect(NmsCall({.box_format = format}, crowd));
  }
}

TEST_P(Nms, ScoreThresholdAndMaxOutput) {
  Candidates crowd = Crowd(1200, 400);
  for (size_t i = 0; i < crowd.size(); i += 9) crowd[i].score = 0.3F;  // Above the double 0.3.
  for (const float least : {-2.0F, -0.5F, 0.3F, std::nextafter(0.3F, 0.0F), 1.0F}) {
    Expect(NmsCall({0.5, least}, crowd));
  }
  for (const int64_t most : {1, 2, 63, 64, 65, 256, 257, 1200, 2'000'000'000}) {
    Expect(NmsCall({0.5, {}, most}, crowd));
    Expect(NmsCall({0.5, 0.3F, most}, crowd));
  }

  crowd[5] = {{-900, -900, -800, -800}, -kInf};
  Call defaults = NmsCall({}, crowd);
  defaults.model = With(defaults.model, "score_threshold=none, max_output=all, box_format=xyxy");
  Expect(defaults);
}

// The labels differ in single bits, which a cast to a narrower type or to a float would lose.
TEST_P(Nms, ClassesOfEveryIntegerType) {
  for (const DataType type : {kUint8, kUint16, kUint32, kUint64, kInt8, kInt16, kInt32, kInt64}) {
    const size_t bits = 8 * SizeOf(type);
    const uint64_t top = uint64_t{1} << (bits - 1);
    const std::vector<uint64_t> labels = {
        0, 1, uint64_t{1} << (bits / 2), top - 2, top - 1, top, top + 1, top + (top - 1)};
    Candidates crowd = Crowd(500, 10);
    for (Candidate& one : crowd) one.label = static_cast<int64_t>(Pick(labels));
    Expect(NmsCall({}, crowd, {.classes = type}));
  }
  Expect(NmsCall({}, {}, kWithClasses));
}

TEST_P(Nms, EveryFloatType) {
  for (const DataType boxes : {kFp16, kBf16, kFp32, kFp64}) {
    for (const DataType scores : {kFp16, kBf16, kFp32, kFp64}) {
      Expect(NmsCall({0.45, -0.5F}, Crowd(301, 40), {boxes, scores}));
    }
  }
}

TEST_P(Nms, ABatchEqualsEachAlone) {
  std::vector<Call> calls;
  for (const int64_t count : {300, 0, 1, 64, 2000, 65, 0, 513, 7}) {
    reference::Nms nms = {RandomReal(0.2F, 0.8F)};
    if (count % 2 == 1) nms.score_threshold = RandomReal(-1, 1);
    if (count % 3 == 0) nms.max_output = RandomInteger(1, 50);
    calls.push_back(NmsCall(nms, Crowd(count, 30, 3), kWithClasses));
  }
  ExpectTogetherAndAlone(calls);
}

class Detect : public Detection {};
OPSERVE_INSTANTIATE(Detect, TargetsWithEveryOperator());

TEST_P(Detect, ClassAndAnchorCounts) {
  for (const reference::Head head : kHeads) {
    for (const int64_t classes : {1, 2, 3, 7, 16, 17, 33, 80}) {
      const HeadLayout layout = {head, 2, classes, 301};
      Expect(DetectCall({}, layout, HeadOutput(layout)));
    }
    for (const int64_t anchors : {0, 1, 15, 63, 64, 65, 255, 256, 257, 513, 2100}) {
      const HeadLayout layout = {head, 3, 3, anchors};
      Expect(DetectCall({0.01F}, layout, HeadOutput(layout)));
    }
  }
}

TEST_P(Detect, ImagesWithNoDetection) {
  for (const reference::Head head : kHeads) {
    for (const int64_t images : {0, 1, 300}) {
      const HeadLayout layout = {head, images, 4, 20};
      for (const float share : {0.0F, 0.05F}) {
        Expect(DetectCall({}, layout, HeadOutput(layout, share)));
      }
    }
  }
}

TEST_P(Detect, TiesGoToTheFirstClassAndAnchor) {
  for (const reference::Head head : kHeads) {
    for (const int64_t classes : {2, 37}) {
      const HeadLayout layout = {head, 2, classes, 400};
      Array x = HeadOutput(layout);
      for (int64_t field = 4; field < layout.fields(); ++field) {
        Scatter({-1, -0.5F, -0.0F, 0, 0.25F, 0.25F, 0.5F}, layout, field, x);
      }
      for (const float least : {-2.0F, 0.0F, 0.25F}) Expect(DetectCall({least}, layout, x));
    }
  }
}

TEST_P(Detect, MaxOutputAndClassAgnostic) {
  for (const reference::Head head : kHeads) {
    const HeadLayout layout = {head, 2, 20, 1000};
    const Array x = HeadOutput(layout, 0.9F);
    for (const bool agnostic : {false, true}) {
      Expect(DetectCall({0.1F, 0.7, {}, agnostic}, layout, x));
      for (const int64_t most : {1, 65, 5000}) {
        Expect(DetectCall({0.1F, 0.45, most, agnostic}, layout, x));
      }
    }
  }
}

TEST_P(Detect, ANanInAnyFieldDropsItsAnchor) {
  for (const reference::Head head : kHeads) {
    const HeadLayout layout = {head, 2, 35, 500};
    Array x = HeadOutput(layout, 1);
    for (int64_t anchor = 0; anchor < layout.anchors; anchor += 3) {
      x.Set(layout.Index(anchor % 2, anchor, anchor / 3 % layout.fields()),
            Pick<float>({kNan, -kNan}));
    }
    Expect(DetectCall({0.01F, 0.7, 500}, layout, x));
    Expect(DetectCall({-1}, layout, Array::Filled(layout.Shape(), kNan)));
  }
}

// With these logits no IoU is within 0.006 of the threshold, so sigmoid's error decides nothing.
TEST_P(Detect, AfterSigmoid) {
  const HeadLayout layout = {kYolov8, 2, 3, 500};
  Array logits = Array::Blank(layout.Shape());
  for (const int field : {0, 1}) Scatter({-2, -0.5F, 0.5F, 2}, layout, field, logits);
  for (const int field : {2, 3}) Scatter({-3, -2, -1.5F, -1}, layout, field, logits);
  for (const int field : {4, 5, 6}) Scatter({-kInf, -9, -4, -2, -1, 0, 3}, layout, field, logits);
  std::vector<float> x = logits.Decoded();
  for (float& value : x) value = static_cast<float>(1 / (1 + std::exp(-double{value})));

  Call call = DetectCall({}, layout, Array::Of(x, layout.Shape(), {}));
  call.model = "sigmoid | " + call.model;
  call.inputs = {TensorOf("x", logits)};
  call.tolerance = 1.1e-5;  // sigmoid's, on a centre plus half a size, which reach 1.02.
  Expect(call);
}

TEST_P(Detect, Fp16AndUint8) {
  const HeadLayout v8 = {kYolov8, 3, 5, 333};
  Expect(DetectCall({}, v8, HeadOutput(v8, 0.3F, {Type::kFp16})));
  const HeadLayout v5 = {kYolov5, 3, 6, 333};
  Expect(DetectCall({}, v5, HeadOutput(v5, 0.3F, {Type::kUint8, 0.0041F, 7})));
}

TEST_P(Detect, ABatchEqualsEachAlone) {
  for (const reference::Head head : kHeads) {
    std::vector<Call> calls;
    for (const int64_t anchors : {300, 0, 1, 1500, 65, 7}) {
      const HeadLayout layout = {head, RandomInteger(1, 3), RandomInteger(1, 20), anchors};
      const reference::Detect detect = {RandomReal(0, 0.5F), RandomReal(0.2F, 0.8F),
                                        RandomInteger(1, 90), anchors % 2 == 1};
      calls.push_back(DetectCall(detect, layout, HeadOutput(layout)));
    }
    ExpectTogetherAndAlone(calls);
  }
}

TEST_P(Detect, FullSizeYolov8) {
  const HeadLayout layout = {kYolov8, 2, 80, 8400};
  Expect(DetectCall({}, layout, HeadOutput(layout, 0.02F)));
}

// These are slow, so the CPU runs them with its best SIMD target alone.
class LargeDetection : public Detection {};
OPSERVE_INSTANTIATE(LargeDetection,
                    (std::vector<Target>{
                        {BackendKind::kCpu}, {BackendKind::kOpenCl}, {BackendKind::kGles}}));

TEST_P(LargeDetection, TwentyThousandBoxes) {
  Expect(NmsCall({}, Crowd(20'000, 300, 4), kWithClasses));
  Expect(NmsCall({}, Queue(20'000, 3)));
}

TEST_P(LargeDetection, AHeadPast64MiB) {
  const HeadLayout layout = {kYolov5, 8, 80, 25'200};
  Expect(DetectCall({}, layout, HeadOutput(layout, 0.01F)));
}

}  // namespace
}  // namespace opserve::conformance
