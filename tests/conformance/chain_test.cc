// Chains of unlike operators: fused, in several kernels, in batches, and refused.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

using enum Type;

Request Between(std::string_view before, Request request, std::string_view after) {
  request.model = fmt::format("{}{}{}", before, request.model, after);
  return request;
}

using Chains = Conformance;
OPSERVE_INSTANTIATE(Chains, TargetsWithEveryOperator());

TEST_P(Chains, AClassifiersHeadTakesOneLaunch) {
  for (const int64_t rows : {1, 300}) {
    CheckOneLaunch({"linear(alpha=0.7, beta=0.2) | gelu | softmax | top_k(k=5)",
                    Array::Uniform({rows, 1000}, -9, 9)});
  }
}

// An empty bin is 0 after the first activation, and goes through the second.
TEST_P(Chains, ActivationsRoundRoiPool) {
  for (const RoiStyle style : kRoiStyles) {
    for (const auto& [channels, boxes] : {std::pair{3, 3}, {37, 60}}) {
      const RoiCase roi = {.channels = channels};
      const Request pool = roi.Make(style, roi.RandomBoxes(boxes));
      Check(Between("relu | ", pool, " | sigmoid"));
      Check(Between("linear(alpha=-1, beta=3) | ", pool, ""));
    }
  }
}

// Neither activation commutes with a mean, and a sample outside the map is 0 after the first.
TEST_P(Chains, ActivationsRoundRoiAlign) {
  const RoiCase roi;
  for (const AlignStyle style : kAlignStyles) {
    Check(Between("sigmoid | ", roi.Align(style, roi.RandomBoxes(30)), " | square"));
  }
}

TEST_P(Chains, StepsAfterTopKApplyToTheValues) {
  for (const Dims& shape : {Dims{3, 7}, {5, 1000}, {2, 50'257}, {0, 99}}) {
    const Array x = Array::Uniform(shape, -9, 9);
    for (const int k : {1, 50, 200}) Check({fmt::format("top_k(k={}) | softmax", k), x});
  }
}

TEST_P(Chains, ASoftmaxOnAnotherAxisChangesTheRanking) {
  CheckIndices({"softmax(axis=0) | top_k(k=1)", Array::Of({5, 1, 9, 0}, {2, 2}, {})}, {1, 0});
  for (const Dims& shape : {Dims{4, 7}, {33, 1000}, {3, 5, 130}, {5, 0}}) {
    const Array x = Array::Uniform(shape, -9, 9);
    for (const int k : {5, 65}) Check({fmt::format("softmax(axis=0) | top_k(k={})", k), x});
  }
}

TEST_P(Chains, TheIndicesAreTheLastSelections) {
  const std::string model = "top_k(k=3) | abs | top_k(k=2)";
  CheckIndices({model, Array::Of({-7, 1, -9, 2})}, {2, 0});
  Check({model, Array::Uniform({70, 4}, -9, 9)});
  Check({"top_k(k=100, index_dtype=INT32) | argmax(axis=0)", Array::Uniform({9, 300}, -9, 9)});
}

TEST_P(Chains, ThreeKernels) {
  for (const bool aligned : {false, true}) {
    const RoiCase roi = {.channels = 21};
    for (const int boxes : {0, 1, 40}) {
      const Request align = roi.Align({aligned}, roi.RandomBoxes(boxes));
      Check(Between("", align, " | softmax(axis=1) | argmax(axis=1)"));
      Check(Between("softmax(axis=1) | ", align, " | top_k(k=2)"));
    }
  }
}

// The probabilities pass between the kernels in float32, not in x's or y's eight bits.
TEST_P(Chains, EncodeOnceAtTheEnd) {
  Check({"softmax(axis=1) | resize(height=9, width=11)",
         Array::Uniform({2, 5, 4, 3}, -3, 3, Typical(kUint8))});
}

// A request that fills no part of its last word, or nothing at all, lies between the others.
TEST_P(Chains, BatchesOfSelections) {
  const std::vector<Dims> shapes = {{3, 1000}, {1, 1}, {0, 9}, {7, 3}, {1, 9001}, {33, 130}};
  for (const char* form : {"top_k(k={}, largest={})", "softmax | top_k(k={}, largest={})",
                           "top_k(k={}, largest={}) | softmax", "argmax"}) {
    std::vector<Request> requests;
    for (const int k : {1, 5, 70}) {
      for (const Dims& shape : shapes) {
        const std::string model = fmt::format(fmt::runtime(form), k, RandomInteger(0, 2) > 0);
        requests.push_back({model, Array::Uniform(shape, -9, 9)});
      }
    }
    CheckMix(requests);
  }
}

TEST_P(Chains, BatchesOfMaps) {
  std::vector<Request> requests;
  for (int i = 0; i < 12; ++i) {
    const RoiCase roi = {.images = RandomInteger(1, 3),
                         .channels = RandomInteger(2, 30),
                         .height = RandomInteger(1, 20),
                         .width = RandomInteger(1, 20),
                         .pooled_h = RandomInteger(2, 7),
                         .pooled_w = RandomInteger(2, 7),
                         .spatial_scale = RandomReal(0.05F, 2),
                         .sampling_ratio = i % 3};
    const std::vector<Box> boxes = roi.RandomBoxes(i % 5 * 7);
    const Request align = roi.Align({.aligned = i % 2 == 0}, boxes);
    const Request resize = {fmt::format("resize(height={}, width={}, align_corners={})",
                                        RandomInteger(2, 30), RandomInteger(2, 30), i % 2 == 0),
                            align.x};
    requests.insert(requests.end(), {roi.Align(kAlignStyles[i % 4], boxes), resize,
                                     Between("", align, " | softmax(axis=1) | argmax(axis=1)"),
                                     Between("", resize, " | argmax(axis=1, index_dtype=UINT8)")});
  }
  CheckMix(requests);
}

// A GPU driver would build a program for each of these, so the GPUs get the samples above.
using ChainTypes = Conformance;
OPSERVE_INSTANTIATE(ChainTypes, std::vector<Target>{{BackendKind::kCpu}});

// A request runs, with the scale that the reference expects, exactly if the reference has one.
TEST_P(ChainTypes, EveryPairRunsOrNeedsAScale) {
  const std::string resize = "resize(height=5, width=9)";
  const std::string align = "roi_align(pooled_h=2, pooled_w=3, aligned=true)";
  for (const std::string& model : std::vector<std::string>{
           "top_k(k=3)", "relu | top_k(k=3, axis=1)", "abs | top_k(k=3)", "softmax | top_k(k=3)",
           "log_softmax | top_k(k=3)", "top_k(k=3) | tanh", "softmax | relu", resize,
           "sigmoid | " + resize, resize + " | clip(max=2)", align, "tanh | " + align,
           "sigmoid | roi_pool(pooled_h=2, pooled_w=2) | top_k(k=1)"}) {
    for (const Type from : reference::kTypes) {
      Request request = {model, Array::Uniform({2, 5, 4, 7}, -4, 4, Typical(from))};
      if (model.find("roi_") != std::string::npos) request.rois = {{1, 0.5F, 0, 9, 3}};
      Check(Between("", request, " | argmax"));
      CheckOrRefuseForWantOfAScale(request);
      for (const Type to : reference::kTypes) {
        request.model = With(model, fmt::format("y_dtype={}", NameOf(to)));
        CheckOrRefuseForWantOfAScale(request);
        Check(Scaled(request.model, request.x, request.rois));
      }
    }
  }
}

TEST_P(ChainTypes, TheZeroPointIsNeededOnlyWhereItMatters) {
  const Array x = Array::Uniform({3, 50}, 0, 20, {kUint8, 0.1F, 0});
  Check({"argmax(x_scale=0.1)", x});
  Check({"softmax(x_scale=0.1) | top_k(k=5)", x});
  EXPECT_TRUE(absl::IsInvalidArgument(Refusal({"top_k(k=5, x_scale=0.1)", x})));
}

TEST(Refusals, NameWhatIsWrongWithAChain) {
  struct Case {
    std::string model;
    Dims shape;
    std::string_view word;
  };
  const Dims map = {1, 2, 3, 4};
  const std::string align = "roi_align(pooled_h=2, pooled_w=2, aligned=true)";
  for (const auto& [model, shape, word] : std::vector<Case>{
           {"top_k", {5}, "'k'"},
           {"top_k(k=-1)", {5}, "'k'"},
           {"top_k(k=1.5)", {5}, "'k'"},
           {"top_k(k=1, axis=1)", {5}, "axis"},
           {"top_k(k=1, index_dtype=UINT8)", {257}, "index_dtype"},
           {"argmax(axis=-3)", {2, 5}, "axis"},
           {"argmax", {2, 0}, "empty"},
           {"argmax(axis=0, index_dtype=UINT8)", {257, 2}, "index_dtype"},
           {"argmax(index_dtype=FP32)", {5}, "index_dtype"},
           {"argmax | relu", {5}, "argmax"},
           {"resize(height=2)", map, "width"},
           {"resize(height=-1, width=2)", map, "height"},
           {"resize(height=2, width=2)", {2, 3, 4}, "shape"},
           {"resize(height=2, width=2)", {1, 2, 0, 4}, "shape"},
           {"roi_align(pooled_h=2, pooled_w=2)", map, "torchvision"},
           {"roi_align(pooled_h=2, pooled_w=2)", map, "ONNX"},
           {align, {2, 3, 4}, "shape"},
           {align + " | roi_pool(pooled_h=1, pooled_w=1)", map, "roi_"},
       }) {
    Request request = {model, Array::Blank(shape)};
    if (model.starts_with("roi_")) request.rois = {{0, 0, 0, 2, 2}};
    const absl::Status refusal = Refusal(request);
    EXPECT_TRUE(absl::IsInvalidArgument(refusal)) << Describe(request) << ": " << refusal;
    EXPECT_THAT(std::string(refusal.message()), testing::HasSubstr(std::string(word))) << model;
  }
}

TEST(Refusals, ABatchIndexPastTheImagesThatAnEarlierStepLeft) {
  const Request request = RoiCase{.images = 3}.Align({}, {{2, 0, 0, 4, 4}});
  EXPECT_TRUE(absl::IsInvalidArgument(Refusal(Between("top_k(k=2, axis=0) | ", request, ""))));
}

// The output is tiny, but the size of the tensor on the way wraps 64 bits.
TEST(Refusals, AStepWhoseSizeWraps) {
  const absl::Status refusal =
      Refusal({"resize(height=1073741824, width=1073741824) | resize(height=1, width=1)",
               Array::Blank({4, 4, 2, 2})});
  EXPECT_TRUE(absl::IsInvalidArgument(refusal) || absl::IsResourceExhausted(refusal)) << refusal;
}

}  // namespace
}  // namespace opserve::conformance
