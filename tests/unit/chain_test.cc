#include "engine/chain.h"

#include <algorithm>
#include <array>
#include <limits>

#include "tests/unit/testing.h"

namespace opserve {
namespace {

using enum DataType;
using testing::ElementsAre;

constexpr std::string_view kPool = "roi_pool(pooled_h=2, pooled_w=3)";
const TensorInfo kMap = {"x", kFp32, {2, 4, 5, 6}};
const TensorInfo kBoxes = {"rois", kFp32, {7, 5}};

TensorInfo X(DataType type = kFp32, std::optional<double> scale = {},
             std::optional<int64_t> zero_point = {}) {
  return {"x", type, {2, 3}, scale, zero_point};
}
TensorInfo X(const Shape& shape) { return {"x", kFp32, shape}; }

absl::StatusOr<Chain> Bind(std::string_view model, const std::vector<TensorInfo>& inputs) {
  return Chain::Bind(Must(Model::Parse(model)), inputs);
}
absl::Status Refusal(std::string_view model, const std::vector<TensorInfo>& inputs) {
  return Bind(model, inputs).status();
}
TensorInfo Y(std::string_view model, const std::vector<TensorInfo>& inputs) {
  return Must(Bind(model, inputs)).outputs().front();
}
std::string Key(std::string_view model, const std::vector<TensorInfo>& inputs) {
  return Must(Bind(model, inputs)).key();
}

using Quantization = std::pair<std::optional<double>, std::optional<int64_t>>;

Quantization QuantizationOf(std::string_view model, const std::vector<TensorInfo>& inputs) {
  const TensorInfo y = Y(model, inputs);
  return {y.scale, y.zero_point};
}

TEST(Chain, NeedsEachInputOnceInAnyOrder) {
  EXPECT_THAT(Refusal("relu", {}), IsInvalid("needs", "'x'"));
  EXPECT_THAT(Refusal("relu", {X(), X()}), IsInvalid("'x'", "twice"));
  EXPECT_THAT(Refusal("relu", {X(), kBoxes}), IsInvalid("unknown input 'rois'", "'x'"));
  EXPECT_THAT(Refusal("relu", {{"in\x1b"}}), IsInvalid("'in\\x1b'"));
  EXPECT_THAT(Refusal(kPool, {kMap}), IsInvalid("needs", "'rois'"));
  EXPECT_THAT(Y(kPool, {kBoxes, kMap}).shape, ElementsAre(7, 4, 2, 3));
}

TEST(Chain, RefusesTypesThatXCannotHave) {
  for (const DataType type : {kBool, kUint16, kUint32, kUint64, kInt32, kInt64, kFp64}) {
    EXPECT_THAT(Refusal("relu", {X(type)}), IsInvalid("'x'", NameOf(type), "FP32", "INT16"));
  }
  EXPECT_THAT(Refusal("relu(x_dtype=FP16)", {X(kBf16)}), IsInvalid("BF16", "x_dtype is FP16"));
}

TEST(Chain, YHasTheTypeOfXUnlessOneIsGiven) {
  EXPECT_EQ(Y("gelu", {X(kBf16)}).type, kBf16);
  EXPECT_EQ(Y("gelu(y_dtype=FP16)", {X(kInt8, 0.5)}).type, kFp16);
  EXPECT_EQ(QuantizationOf("gelu(y_dtype=FP16)", {X(kInt8, 0.5)}), Quantization());
}

TEST(Chain, IntegerInputNeedsAScaleAndUint8AZeroPoint) {
  for (const DataType type : {kUint8, kInt8, kInt16}) {
    EXPECT_THAT(Refusal("softmax", {X(type)}), IsInvalid(NameOf(type), "needs x_scale"));
  }
  EXPECT_THAT(Refusal("relu", {X(kUint8, 0.5)}), IsInvalid("needs x_zero_point"));
  EXPECT_EQ(Refusal("softmax", {X(kUint8, 0.5)}), absl::OkStatus());
  EXPECT_EQ(Refusal("log_softmax", {X(kUint8, 0.5)}), absl::OkStatus());
  EXPECT_EQ(QuantizationOf("relu", {X(kInt8, 0.5)}), Quantization(0.5, 0));
}

TEST(Chain, FloatTensorsTakeNoScaleOrZeroPoint) {
  EXPECT_THAT(Refusal("relu(x_scale=1)", {X()}), IsInvalid("x_scale", "FP32"));
  EXPECT_THAT(Refusal("relu", {X(kFp16, 1)}), IsInvalid("x_scale", "FP16"));
  EXPECT_THAT(Refusal("relu(x_zero_point=0)", {X()}), IsInvalid("x_zero_point", "FP32"));
  EXPECT_THAT(Refusal("relu(y_scale=1)", {X(kBf16)}), IsInvalid("y_scale", "BF16"));
}

TEST(Chain, AttributesAndTensorParametersMustAgree) {
  EXPECT_EQ(QuantizationOf("relu(x_scale=0.1)", {X(kInt8, 0.1, 5)}), Quantization(0.1f, 5));
  EXPECT_THAT(Refusal("relu(x_scale=0.5)", {X(kInt8, 0.25)}), IsInvalid("x_scale", "0.5", "0.25"));
  EXPECT_THAT(Refusal("relu(x_zero_point=1)", {X(kInt8, 1, 2)}), IsInvalid("x_zero_point"));
}

TEST(Chain, RefusesScalesThatCannotWork) {
  using Limits = std::numeric_limits<double>;
  for (const double scale : {0.0, -1.0, 1e-60, 1e60, Limits::infinity(), Limits::quiet_NaN()}) {
    EXPECT_THAT(Refusal("relu", {X(kInt8, scale)}), IsInvalid("x_scale")) << scale;
  }
  EXPECT_EQ(Refusal("softmax", {X(kInt8, 0x1p-26)}), absl::OkStatus());
  EXPECT_THAT(Refusal("softmax(beta=0.99)", {X(kInt8, 0x1p-26)}), IsInvalid("beta", "x_scale"));
}

TEST(Chain, AZeroPointMustFitItsType) {
  for (const auto& [type, lowest, highest] :
       {std::tuple{kUint8, 0, 255}, {kInt8, -128, 127}, {kInt16, -32768, 32767}}) {
    for (const int edge : {lowest, highest}) {
      EXPECT_EQ(QuantizationOf("relu", {X(type, 1, edge)}), Quantization(1, edge));
    }
    for (const int64_t past : {lowest - 1L, highest + 1L, int64_t{1} << 32}) {
      EXPECT_THAT(Refusal("relu", {X(type, 1, past)}), IsInvalid("x_zero_point")) << past;
    }
    EXPECT_THAT(Refusal("relu(y_zero_point=40000, y_scale=1)", {X(type, 1, 0)}),
                IsInvalid("y_zero_point", NameOf(type)));
  }
}

TEST(Chain, TheDefaultOutputScaleFollowsTheLastStep) {
  const std::array types = {kUint8, kInt8, kInt16};
  using Row = std::array<Quantization, 3>;
  const Row unit = {{{1. / 256, 0}, {1. / 256, -128}, {1. / 32768, 0}}};
  const Row tanh = {{{1. / 128, 128}, {1. / 128, 0}, {1. / 32768, 0}}};
  const Row log = {{{1. / 16, 255}, {1. / 16, 127}, {1. / 2048, 0}}};
  const Row kept = {{{0.75, 9}, {0.75, 9}, {0.75, 9}}};
  for (const auto& [model, row] : {std::pair{"sigmoid", unit},
                                   {"softmax", unit},
                                   {"exp | sigmoid | identity", unit},
                                   {"tanh(beta=3)", tanh},
                                   {"log_softmax", log},
                                   {"identity", kept},
                                   {"relu | relu6 | clip(max=1)", kept}}) {
    for (size_t i = 0; i < types.size(); ++i) {
      EXPECT_EQ(QuantizationOf(model, {X(types[i], 0.75, 9)}), row[i]) << model;
    }
  }
  EXPECT_EQ(QuantizationOf("sigmoid(y_dtype=INT8)", {X()}), unit[1]);
  EXPECT_EQ(QuantizationOf(kPool, {{"x", kUint8, kMap.shape, 0.75, 9}, kBoxes}), kept[0]);
}

TEST(Chain, AnyOtherIntegerOutputNeedsAScale) {
  for (const char* model : {"gelu", "abs", "tanh(alpha=2)", "sigmoid | relu", "exp | identity",
                            "relu(y_dtype=UINT8)", "identity(y_dtype=INT16)"}) {
    EXPECT_THAT(Refusal(model, {X(kInt8, 1)}), IsInvalid("give y_scale")) << model;
  }
  EXPECT_THAT(Refusal("sigmoid(y_zero_point=1)", {X(kInt8, 1)}), IsInvalid("without y_scale"));
  EXPECT_EQ(QuantizationOf("sigmoid(y_scale=0.5)", {X(kInt8, 1, 7)}), Quantization(0.5, 0));
}

TEST(Chain, TakesRanksZeroToEightAndEmptyTensors) {
  for (const Shape& shape : {Shape{}, Shape(8, 2), Shape{0}, Shape{3, 0}, Shape{0, 3}}) {
    EXPECT_EQ(Y("relu", {X(shape)}).shape, shape);
    EXPECT_EQ(Y("softmax", {X(shape)}).shape, shape);
  }
  EXPECT_THAT(Refusal("relu", {X(Shape(9, 1))}), IsInvalid("'x'", "rank 9", "8"));
  EXPECT_THAT(Refusal("relu", {X(Shape{-2, -3})}), IsInvalid("'x'", "[-2, -3]"));
}

TEST(Chain, SizesNeverWrap) {
  constexpr int64_t k32 = int64_t{1} << 32;
  const auto too_large = Fails(absl::StatusCode::kResourceExhausted, {"too large"});
  EXPECT_EQ(Y("relu", {X(Shape{65536, 65536})}).bytes(), 4 * k32);
  for (const Shape& shape : {Shape{k32, k32}, Shape{k32 + 1, k32 - 1, 3}, Shape(8, 256),
                             Shape{int64_t{1} << 62}, Shape{std::numeric_limits<int64_t>::max()}}) {
    EXPECT_THAT(Refusal("relu", {X(shape)}), too_large) << ToString(shape);
    EXPECT_THAT(Tensor::Borrow(X(shape), {}).status(), too_large) << ToString(shape);
  }
  EXPECT_THAT(Refusal("roi_pool(pooled_h=1073741824, pooled_w=1073741824)", {kMap, kBoxes}),
              too_large);
}

TEST(Chain, AnAxisMustExist) {
  for (const char* model : {"softmax(axis=-2)", "softmax(axis=1)"}) {
    EXPECT_EQ(Refusal(model, {X()}), absl::OkStatus());
  }
  for (const char* model : {"softmax(axis=-3)", "log_softmax(axis=2)"}) {
    EXPECT_THAT(Refusal(model, {X()}), IsInvalid("'axis'", "[2, 3]", "-2 to 1"));
  }
}

TEST(Chain, RoiPoolChecksItsMapAndTheShapeOfItsBoxes) {
  EXPECT_THAT(Y("roi_pool(pooled_h=2, pooled_w=3, layout=nhwc)", {kMap, kBoxes}).shape,
              ElementsAre(7, 2, 3, 6));
  EXPECT_THAT(Refusal("roi_pool(pooled_h=2)", {kMap, kBoxes}), IsInvalid("'pooled_w'", "missing"));
  EXPECT_THAT(Refusal(kPool, {X(), kBoxes}), IsInvalid("'x'", "[2, 3]", "[N, C, H, W]"));
  EXPECT_THAT(Refusal(kPool, {X(Shape{1, 1, 0, int64_t{1} << 31}), kBoxes}), IsInvalid("2^31"));
  for (const Shape& shape : {Shape{5}, Shape{7, 4}, Shape{1, 7, 5}}) {
    EXPECT_THAT(Refusal(kPool, {kMap, {"rois", kFp32, shape}}), IsInvalid("'rois'", "[K, 5]"));
  }
  EXPECT_THAT(Refusal(kPool, {kMap, {"rois", kBool, {7, 5}}}), IsInvalid("'rois'", "BOOL"));
  EXPECT_THAT(Refusal(kPool, {kMap, {"rois", kUint8, {7, 5}, 0.5}}), IsInvalid("'rois'", "scale"));
}

TEST(Chain, ABadBoxIsNamedByItsRow) {
  const auto prepare = [](const std::string& attributes, std::vector<float> second_box) {
    second_box.insert(second_box.begin(), 5, 0);
    return MakeJob("roi_pool(pooled_h=1, pooled_w=1" + attributes + ")",
                   {Rois(second_box), Noise(kMap.shape)})
        .Prepare();
  };
  const float nan = std::numeric_limits<float>::quiet_NaN();
  for (const float image : {-1.0f, 2.0f, 0.5f, nan}) {
    EXPECT_THAT(prepare("", {image, 0, 0, 1, 1}), IsInvalid("row 1", "batch index"));
    EXPECT_THAT(prepare(", variant=arm", {0, 0, 1, 1, image}), IsInvalid("row 1", "batch index"));
  }
  EXPECT_EQ(prepare("", {1, -0x1p30f, 0, 0x1p30f, 1}), absl::OkStatus());
  EXPECT_THAT(prepare("", {1, 0, nan, 1, 1}), IsInvalid("row 1", "coordinate"));
  EXPECT_THAT(prepare(", spatial_scale=2", {1, 0, 0, 1, 0x1p30f}), IsInvalid("row 1", "2^30"));
}

TEST(Chain, KeysIgnoreShapesAndAttributeValues) {
  EXPECT_EQ(Key("elu", {X()}), Key(" ELU(alpha=3)", {X(Shape{100})}));
  EXPECT_EQ(Key("softmax", {X()}), Key("softmax(axis=0, beta=2)", {X(Shape{9, 9, 9})}));
  EXPECT_EQ(Key("relu", {X(kInt8, 1)}), Key("relu(y_scale=3)", {X(kInt8, 2, 5)}));
  EXPECT_EQ(Key(kPool, {kMap, kBoxes}),
            Key("roi_pool(pooled_h=7, pooled_w=7, layout=nhwc, variant=arm)",
                {kMap, {"rois", kInt64, {1, 5}}}));
}

TEST(Chain, KeysTellOperatorsAndTypesApart) {
  std::vector keys = {Key("relu", {X()}),
                      Key("relu6", {X()}),
                      Key("relu | relu", {X()}),
                      Key("relu | abs", {X()}),
                      Key("abs | relu", {X()}),
                      Key("relu", {X(kFp16)}),
                      Key("relu(y_dtype=FP16)", {X()}),
                      Key("relu(y_dtype=FP32)", {X(kFp16)}),
                      Key("softmax", {X()}),
                      Key("log_softmax", {X()})};
  std::ranges::sort(keys);
  EXPECT_EQ(std::ranges::adjacent_find(keys), keys.end()) << testing::PrintToString(keys);
}

TEST(Tensor, BorrowsOnlyTheExactNumberOfBytes) {
  alignas(float) std::array<std::byte, 28> bytes{};
  EXPECT_EQ(Must(Tensor::Borrow(X(), std::span(bytes).first(24))).bytes().data(), bytes.data());
  EXPECT_THAT(Tensor::Borrow(X(), bytes).status(), IsInvalid("'x'", "28", "24"));
  EXPECT_THAT(Tensor::Borrow(X(), std::span(bytes).first(23)).status(), IsInvalid("23", "24"));
}

}  // namespace
}  // namespace opserve
