// Requests that share a launch, and requests too large for one.
#include <optional>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"

namespace opserve::conformance {
namespace {

using enum Type;

class Batches : public Conformance {
 protected:
  enum class Launches : uint8_t { kOne, kAny };

  static void CheckAgainstSolo(const std::vector<Request>& requests, Launches launches) {
    const std::optional<Outcome> together = Conformance::CheckAgainstSolo(requests);
    if (together && launches == Launches::kOne && GetParam().backend != BackendKind::kCpu) {
      EXPECT_EQ(together->report.launches, 1) << Describe(requests.front());
    }
  }

  static Array RandomInput(const Dims& shape, Type type) {
    return Array::Uniform(shape, -9, 9, RandomEncoding(type));
  }

  // Along axis 1 of each shape.
  static void CheckSoftmaxes(const std::vector<Dims>& shapes, Launches launches) {
    for (const auto& [name, type] : {std::pair{"softmax", kFp32},
                                     {"log_softmax", kFp32},
                                     {"softmax", kFp16},
                                     {"softmax", kUint8}}) {
      std::vector<Request> requests;
      requests.reserve(shapes.size());
      for (const Dims& shape : shapes) {
        requests.push_back({fmt::format("{}(axis=1, beta={})", name, RandomReal(0.2F, 3)),
                            RandomInput(shape, type)});
      }
      CheckAgainstSolo(requests, launches);
    }
  }
};
OPSERVE_INSTANTIATE(Batches, EveryTarget());

TEST_P(Batches, ActivationsOfMixedShapesAndAttributes) {
  const std::vector<Dims> shapes = {{0},    {1},      {3, 5}, {},       {4096},
                                    {2, 0}, {70'001}, {7},    {33, 31}, {0}};
  for (const Type type : reference::kTypes) {
    std::vector<Request> lone;
    std::vector<Request> chains;
    for (const Dims& shape : shapes) {
      const float a = RandomReal(-2, 2);
      const float b = RandomReal(0.1F, 2);
      lone.push_back(
          Scaled(fmt::format("tanh(alpha={}, beta={})", a, b), RandomInput(shape, type)));
      chains.push_back(Scaled(fmt::format("linear(alpha={}) | silu | clip(max={})", a, b),
                              RandomInput(shape, type)));
    }
    CheckAgainstSolo(lone, Launches::kOne);
    CheckAgainstSolo(chains, Launches::kOne);
  }
}

TEST_P(Batches, HundredsOfSmallRequests) {
  std::vector<Request> activations;
  std::vector<Request> softmaxes;
  for (int i = 0; i < 300; ++i) {
    activations.push_back(
        {fmt::format("leaky_relu(alpha={})", i), RandomInput({RandomInteger(1, 40)}, kFp32)});
    softmaxes.push_back(
        {"softmax", RandomInput({RandomInteger(1, 3), RandomInteger(1, 40)}, kFp32)});
  }
  CheckAgainstSolo(activations, Launches::kOne);
  CheckAgainstSolo(softmaxes, Launches::kOne);
}

TEST_P(Batches, OnlyEmptyRequests) {
  for (const char* model : {"relu", "softmax"}) {
    CheckAgainstSolo({{model, Array::Blank({0})}, {model, Array::Blank({2, 0})}}, Launches::kAny);
  }
}

TEST_P(Batches, SoftmaxesOfShortRows) {
  CheckSoftmaxes({{1, 1000}, {3, 1}, {7, 10}, {0, 4}, {2, 999}, {300, 3}, {1, 65}, {5, 256}},
                 Launches::kOne);
}

TEST_P(Batches, SoftmaxesOfEveryForm) {
  CheckSoftmaxes({{2, 70'001},
                  {5, 7},
                  {2, 21, 33},
                  {3, 5000},
                  {4, 0},
                  {1, 3001, 3},
                  {1, 1000},
                  {1, 140'000},
                  {9, 2, 2}},
                 Launches::kAny);
}

TEST_P(Batches, ARequestOfNansHarmsNoOther) {
  for (const char* model : {"sigmoid", "softmax"}) {
    CheckAgainstSolo({{model, RandomInput({5}, kFp32)},
                      {model, Array::Filled({3}, kNan)},
                      {model, RandomInput({2, 3}, kFp32)}},
                     Launches::kOne);
  }
}

TEST_P(Batches, RoiPoolsOfMixedShapesVariantsAndLayouts) {
  for (const Type type : {kFp32, kFp16, kUint8}) {
    std::vector<Request> requests;
    for (int i = 0; i < 16; ++i) {
      const RoiCase roi = {.images = RandomInteger(1, 3),
                           .channels = RandomInteger(1, 40),
                           .height = RandomInteger(1, 20),
                           .width = RandomInteger(1, 20),
                           .pooled_h = RandomInteger(1, 7),
                           .pooled_w = RandomInteger(1, 7),
                           .spatial_scale = RandomReal(0.05F, 2),
                           .encoding = RandomEncoding(type)};
      requests.push_back(roi.Make(kRoiStyles[i % 4], roi.RandomBoxes(i % 5 * 7)));
    }
    CheckAgainstSolo(requests, Launches::kAny);
  }
}

// 256 MiB is twice the largest storage block that llvmpipe allows.
using Large = Conformance;
OPSERVE_INSTANTIATE(Large, EveryBackend());

TEST_P(Large, Activation) {
  Check({"leaky_relu(alpha=0.5)", Array::Uniform({(int64_t{1} << 26) + 3}, -9, 9)});
}

TEST_P(Large, SoftmaxOfManyRows) { Check({"softmax", Array::Uniform({67'109, 1000}, -9, 9)}); }

TEST_P(Large, StridedSoftmaxOfOneImage) {
  Check({"softmax(axis=1)", Array::Uniform({1, 21, 1789, 1787}, -9, 9)});
}

TEST_P(Large, SoftmaxRowOfAMillion) {
  for (const Type type : {kFp32, kFp16, kUint8}) {
    Array x = Array::Uniform({2, 1'000'000}, -12, -2, Typical(type));
    x.Set(999'999, 11);
    Check({"softmax", x});
    if (type == kFp32) Check({"log_softmax", x});
  }
  Check({"softmax(axis=0)", Array::Uniform({1'000'000, 2}, -9, 9)});
}

TEST_P(Large, TopKOfManyRows) { Check({"top_k(k=5)", Array::Uniform({17'001, 1000}, -9, 9)}); }

TEST_P(Large, ChainOfTwoKernels) {
  Check({"softmax(axis=1) | top_k(k=3)", Array::Uniform({171, 100, 1000}, -9, 9)});
}

TEST_P(Large, SelectionFromALineOfAMillion) {
  Array x = Array::Uniform({1'000'000}, -9, 9);
  x.Set(999'999, 10);
  for (const char* model : {"argmax", "top_k(k=5)", "softmax | top_k(k=50)"}) Check({model, x});
  const Array ties = Array::Among({1'000'000, 2}, {-1, 0, 1});
  for (const char* model : {"argmax(axis=0)", "top_k(k=64, axis=0)"}) Check({model, ties});

  // A software GPU takes ten seconds over each of these.
  if (GetParam().backend != BackendKind::kCpu) return;
  for (const char* model : {"top_k(k=1000)", "top_k(k=1000000)"}) Check({model, x});
}

TEST_P(Large, RoiPoolOfALargeMap) {
  const RoiCase roi = {.images = 1, .channels = 65, .height = 1024, .width = 1021};
  std::vector<Box> boxes = {{0, 1000, 1000, 1020, 1023}, {0, 0, 0, 30, 30}, {0, 500, 0, 520, 1023}};
  for (const bool nhwc : {false, true}) Check(roi.Make({.nhwc = nhwc}, boxes));
}

TEST_P(Large, RoiPoolOfManyImagesOfOneChannel) {
  const RoiCase roi = {.images = 33, .channels = 1, .height = 512, .width = 512};
  Check(roi.Make({}, {{32, 9, 9, 40, 40}, {0, 0, 0, 30, 30}, {17, 500, 0, 511, 99}}));
}

TEST_P(Large, RoiPoolWithALargeOutput) {
  const RoiCase roi = {.channels = 256, .height = 9, .width = 9, .pooled_h = 14, .pooled_w = 14};
  Check(roi.Make({}, roi.RandomBoxes(1339)));
}

}  // namespace
}  // namespace opserve::conformance
