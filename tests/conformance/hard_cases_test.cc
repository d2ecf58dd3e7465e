// Inputs that other implementations have got wrong. The right results are written out, so these
// tests check the references too.
#include <numeric>
#include <optional>
#include <vector>

#include "engine/chain.h"
#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"
#include "tests/reference/chain.h"

namespace opserve::conformance {
namespace {

using enum Type;

// Holds every whole number in [-128, 127] exactly.
Encoding Whole(Type type) { return {type, 1, type == kUint8 ? 128 : 0}; }

class HardCases : public Conformance {
 protected:
  // In each type, to within `tolerance` and one step of y.
  static void CheckInEachType(std::string_view model, const std::vector<float>& x,
                              const std::vector<float>& values, double tolerance) {
    for (const Type type : reference::kTypes) {
      const Encoding x_encoding = Whole(type);
      const std::optional<Encoding> by_default =
          reference::OutputEncoding(reference::ParseChain(model), x_encoding);
      const Request request = {by_default ? std::string(model) : With(model, "y_scale=1"),
                               Array::Of(x, x_encoding)};
      CheckValues(request, values,
                  tolerance + by_default.value_or(x_encoding).Step(values.front()));
    }
  }
};
OPSERVE_INSTANTIATE(HardCases, EveryTarget());

TEST_P(HardCases, TanhOfLargeInputs) { CheckInEachType("tanh", {50, 12}, {1}, 1e-5); }

TEST_P(HardCases, GeluTanhOfLargeNegativeInputs) {
  CheckInEachType("gelu_tanh", {-13.24F, -100}, {0}, 1e-6);
}

TEST_P(HardCases, SoftplusDoesNotOverflow) {
  CheckInEachType("softplus", {95}, {95}, 95e-5);
  CheckInEachType("softplus", {12}, {12}, 12e-5);
}

TEST_P(HardCases, NoCancellationNearZero) {
  for (const char* model : {"elu", "tanh"}) {
    CheckValues({model, Array::Of({-1e-6F})}, {-1e-6F}, 1e-11);
  }
}

TEST_P(HardCases, SoftmaxOfVeryNegativeRows) {
  CheckValues({"softmax", Array::Of({-1000, -1001})}, {0.7311F, 0.2689F}, 1e-4);
  CheckInEachType("softmax", {-120, -121}, {0.7311F, 0.2689F}, 1e-4);
}

TEST_P(HardCases, LongSoftmaxRowsSumToOne) {
  constexpr int64_t kLength = 200'000;
  for (const Array& x : {Array::Uniform({2, kLength}, -3, 3), Array::Filled({2, kLength}, 0.1F)}) {
    if (const std::optional<Array> y = Check({"softmax", x})) {
      const std::vector<float> rows = y->Decoded();
      EXPECT_NEAR(std::accumulate(rows.begin(), rows.begin() + kLength, 0.0), 1, 2e-5);
      EXPECT_NEAR(std::accumulate(rows.begin() + kLength, rows.end(), 0.0), 1, 2e-5);
    }
  }
  Check({"softmax", Array::Uniform({2, kLength}, -3, 3, {kFp16})});
}

TEST_P(HardCases, FlatEightBitSoftmaxRows) {
  for (const Type type : {kUint8, kInt8}) {
    for (const int64_t length : {511, 512, 1000, 9000}) {
      CheckValues({"softmax(x_scale=0.1)", Array::Filled({length}, 7, {type, 0.1F})},
                  {length == 511 ? 1.0F / 256 : 0});
    }
  }
}

TEST_P(HardCases, LogSoftmaxTakesTheLogarithm) {
  CheckInEachType("log_softmax", {0, 0}, {-0.6931F}, 1e-4);
}

TEST_P(HardCases, RoiPoolOfANegativeMap) {
  for (const Type type : reference::kTypes) {
    for (const RoiStyle style : kRoiStyles) {
      Request request = RoiCase{}.Make(style, {{1, 2, 2, 12, 10}});
      request.x = Array::Filled(request.x.shape, -1, Whole(type));
      CheckValues(request, {-1});
    }
  }
}

TEST_P(HardCases, RoiPoolVariantsDiffer) {
  const std::string model = "roi_pool(pooled_h=1, pooled_w=2)";
  for (const Type type : reference::kTypes) {
    const Array row = Array::Of({0, 1, 2, 3, 4}, {1, 1, 1, 5}, Whole(type));
    CheckValues({model, row, Boxes{{0, 1, 0, 3, 0}}}, {2, 3});
    CheckValues({With(model, "variant=arm"), row, Boxes{{1, 0, 2, 1, 0}}}, {1, 2});
  }
}

TEST_P(HardCases, AnEmptyBinIsTheZeroPoint) {
  for (const Encoding& encoding : {Encoding{kUint8, 0.1F, 128}, Typical(kInt8), Typical(kInt16)}) {
    for (const RoiStyle style : kRoiStyles) {
      CheckValues(RoiCase{.encoding = encoding}.Make(style, {{0, 40, 40, 50, 50}}), {0});
    }
  }
}

// The work must follow the map: this box has 10^8 samples along a side, or 10^16 in all.
TEST_P(HardCases, RoiAlignOfAHugeBox) {
  for (const AlignStyle style : kAlignStyles) {
    for (const Box& box : {Box{0, 0, 0, 1e8F, 9}, {1, -5e7F, -5e7F, 5e7F, 5e7F}}) {
      const Request request = RoiCase{}.Align(style, {box, {0, 1, 1, 9, 9}});
      if (!absl::IsResourceExhausted(Refusal(request))) Check(request);
    }
  }
}

TEST(Refusals, BoxesThatWouldReadOutOfBounds) {
  const RoiCase roi = {.images = 2};
  for (const Box& bad : {Box{2, 0, 0, 4, 4},
                         {-1, 0, 0, 4, 4},
                         {0.5F, 0, 0, 4, 4},
                         {kNan, 0, 0, 4, 4},
                         {0, kNan, 0, 4, 4},
                         {0, 0, 0, 4, kNan},
                         {0, 0, 0, kInf, 4},
                         {0, 0, -0x1.000002p30F, 4, 4}}) {
    const std::vector<Box> boxes = {{0, 0, 0, 4, 4}, bad};
    for (size_t style = 0; style < kRoiStyles.size(); ++style) {
      for (const Request& request :
           {roi.Make(kRoiStyles[style], boxes), roi.Align(kAlignStyles[style], boxes)}) {
        const absl::Status refusal = Refusal(request);
        EXPECT_TRUE(absl::IsInvalidArgument(refusal)) << Describe(request) << ": " << refusal;
      }
    }
  }
}

TEST(Refusals, DimensionsWhoseProductWraps) {
  constexpr int64_t k2To16 = int64_t{1} << 16;
  constexpr int64_t k2To32 = int64_t{1} << 32;
  for (const Shape& shape : {Shape{k2To16, k2To16}, Shape{k2To32 / 4}, Shape{k2To32, k2To32},
                             Shape{k2To32, k2To32 / 4}, Shape{k2To16, k2To16, k2To16, k2To16}}) {
    // Each is zero bytes long after wrapping.
    const absl::Status refusal = Tensor::Borrow({"x", DataType::kFp32, shape}, {}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(refusal) || absl::IsResourceExhausted(refusal)) << refusal;
  }
}

TEST(Refusals, AnOutputWhoseSizeWraps) {
  const absl::StatusOr<Model> model =
      Model::Parse("roi_pool(pooled_h=1073741824, pooled_w=1073741824)");
  const std::vector<TensorInfo> inputs = {{"x", DataType::kFp32, {1, 4, 2, 2}},
                                          {"rois", DataType::kFp32, {4, 5}}};
  const absl::Status refusal = model.ok() ? Chain::Bind(*model, inputs).status() : model.status();
  EXPECT_TRUE(absl::IsInvalidArgument(refusal) || absl::IsResourceExhausted(refusal)) << refusal;
}

}  // namespace
}  // namespace opserve::conformance
