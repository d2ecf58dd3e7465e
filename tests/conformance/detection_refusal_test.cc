// What nms and detect refuse.
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/detection_calls.h"

namespace opserve::conformance {
namespace {

using enum DataType;
using Candidates = std::vector<reference::Candidate>;

TEST(DetectionRefusals, TheFragmentBackEndHasNeitherOperator) {
  for (const Call& call :
       {NmsCall({}, Candidates(3)), DetectCall({}, {}, Array::Blank({1, 5, 1}))}) {
    const absl::Status ran = RunAndJudge({BackendKind::kGlesFragment}, {&call, 1}).status();
    EXPECT_TRUE(absl::IsOutOfRange(ran)) << call.model << ": " << ran;
  }
}

Tensor Zeros(std::string name, DataType type, Shape shape) {
  Tensor tensor = Tensor::Allocate({std::move(name), type, std::move(shape)}).value();
  std::ranges::fill(tensor.bytes(), std::byte{0});
  return tensor;
}

void ExpectRefusal(const std::string& model, std::vector<Tensor> inputs, const char* cause) {
  const absl::Status refusal = Refusal(model, std::move(inputs));
  EXPECT_TRUE(absl::IsInvalidArgument(refusal)) << model << ", " << cause << ": " << refusal;
  EXPECT_THAT(std::string(refusal.message()), testing::HasSubstr(cause)) << model;
}

TEST(DetectionRefusals, ANanInNmsEvenUnderTheScoreThreshold) {
  for (const DataType type : {kFp16, kBf16, kFp32, kFp64}) {
    for (int field = 0; field < 5; ++field) {
      const Call call = NmsCall({0.5, 2}, Candidates(70), {type, type});
      const Tensor& spoilt = call.inputs[field / 4];
      const size_t from_end = field < 4 ? 4 - field : 1;
      std::ranges::fill(spoilt.bytes().last(from_end * SizeOf(type)).first(SizeOf(type)),
                        std::byte{0xFF});  // A NaN in every type.
      ExpectRefusal(call.model, call.inputs, spoilt.info().name.c_str());
    }
  }
}

TEST(DetectionRefusals, NmsInputsAndAttributes) {
  const std::string nms = "nms(iou_threshold=0.5)";
  const Tensor boxes = Zeros("boxes", kFp32, {3, 4});
  const Tensor scores = Zeros("scores", kFp32, {3});
  ASSERT_EQ(Refusal(nms, {scores, Zeros("classes", kInt8, {3}), boxes}), absl::OkStatus());

  for (const Shape& shape : {Shape{}, {12}, {3, 5}, {4, 3}, {1, 3, 4}}) {
    ExpectRefusal(nms, {Zeros("boxes", kFp32, shape), scores}, "boxes");
  }
  for (const Shape& shape : {Shape{}, {0}, {4}, {3, 1}}) {
    ExpectRefusal(nms, {boxes, Zeros("scores", kFp32, shape)}, "scores");
    ExpectRefusal(nms, {boxes, scores, Zeros("classes", kInt64, shape)}, "classes");
  }
  for (const DataType type : {kBool, kUint8, kInt32}) {
    ExpectRefusal(nms, {Zeros("boxes", type, {3, 4}), scores}, "boxes");
    ExpectRefusal(nms, {boxes, Zeros("scores", type, {3})}, "scores");
  }
  for (const DataType type : {kBool, kFp32}) {
    ExpectRefusal(nms, {boxes, scores, Zeros("classes", type, {3})}, "classes");
  }
  ExpectRefusal(nms, {scores}, "boxes");
  ExpectRefusal(nms, {boxes}, "scores");
  ExpectRefusal(nms, {boxes, scores, Zeros("labels", kInt64, {3})}, "labels");

  for (const auto& [model, cause] : {std::pair<std::string, const char*>{"nms", "iou_threshold"},
                                     {"nms(iou_threshold=nan)", "iou_threshold"},
                                     {With(nms, "score_threshold=nan"), "score_threshold"},
                                     {With(nms, "max_output=-1"), "max_output"},
                                     {With(nms, "max_output=1.5"), "max_output"},
                                     {With(nms, "box_format=yxyx"), "box_format"},
                                     {"relu | " + nms, "nms"},
                                     {nms + " | relu", "nms"}}) {
    ExpectRefusal(model, {boxes, scores}, cause);
  }
}

TEST(DetectionRefusals, DetectInputsAndAttributes) {
  const std::string headless = "detect(score_threshold=0.25, iou_threshold=0.5)";
  const std::string v5 = With(headless, "head=yolov5");
  const std::string v8 = With(headless, "head=yolov8");
  const Tensor x = Zeros("x", kFp32, {1, 6, 6});
  for (const std::string& model : {v5, v8}) {
    ASSERT_EQ(Refusal(model, {x}), absl::OkStatus());
    for (const Shape& shape : {Shape{}, {6, 6}, {1, 1, 6, 6}, {1, 4, 5}, {1, 3, 4}}) {
      ExpectRefusal(model, {Zeros("x", kFp32, shape)}, ToString(shape).c_str());
    }
  }
  ExpectRefusal(v8, {Zeros("x", kInt32, {1, 6, 6})}, "INT32");
  ExpectRefusal(v8, {Zeros("x", kInt8, {1, 6, 6})}, "x_scale");

  for (const auto& [model, cause] : {std::pair{headless, "head"},
                                     {With(headless, "head=yolov3"), "head"},
                                     {"detect(head=yolov8, iou_threshold=0.5)", "score_threshold"},
                                     {"detect(head=yolov8, score_threshold=0.5)", "iou_threshold"},
                                     {With(v8, "max_output=-1"), "max_output"},
                                     {With(v8, "class_agnostic=maybe"), "class_agnostic"},
                                     {v8 + " | relu", "detect"},
                                     {v8 + " | " + v8, "detect"}}) {
    ExpectRefusal(model, {x}, cause);
  }
}

}  // namespace
}  // namespace opserve::conformance
