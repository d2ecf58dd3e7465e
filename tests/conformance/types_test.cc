// Every operator in every type, and conversion between the types.
#include <cmath>
#include <string>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"
#include "tests/conformance/verify.h"
#include "tests/reference/activations.h"

namespace opserve::conformance {
namespace {

using enum Type;
using reference::kTypes;

constexpr std::array kNarrowTypes = {kFp16, kBf16, kUint8, kInt8, kInt16};

std::string To(std::string_view model, Type type) {
  return With(model, fmt::format("y_dtype={}", NameOf(type)));
}

std::string CastTo(const Encoding& y) {
  const std::string model = To("identity", y.type);
  if (!IsQuantized(y.type)) return model;
  return With(model, fmt::format("y_scale={}, y_zero_point={}", y.scale, y.zero_point));
}

// Each value of `y`, each point halfway between two of them or past the ends, and the floats on
// either side of those points.
Array RoundingCases(const Encoding& y) {
  std::vector<float> values = SpecialFloats();
  for (const float value : Array::EveryCode(y).Decoded()) {
    if (!std::isfinite(value)) continue;
    const auto half_step = static_cast<float>(y.Step(value) / 2);
    const float tie = value + std::copysign(half_step, value);
    values.insert(values.end(),
                  {value, tie, std::nextafter(tie, -kInf), std::nextafter(tie, kInf), -tie});
  }
  return Array::Of(values);
}

using Types = Conformance;
OPSERVE_INSTANTIATE(Types, EveryTarget());

TEST_P(Types, EachActivationOnEveryNarrowValue) {
  for (const Type type : kNarrowTypes) {
    const Array x = Array::EveryCode(Typical(type));
    for (const reference::Activation& activation : reference::Activations()) {
      Check(Scaled(activation.name, x));
    }
    Check(Scaled("linear(alpha=1.5, beta=-0.25) | silu | clip(min=-0.1, max=6)", x));
  }
}

// The CPU takes whole tiles straight from x to y, and the rest through float32.
TEST_P(Types, ShortFloatsAroundTheEndOfATile) {
  for (const Type type : {kFp16, kBf16}) {
    for (const int64_t length : {511, 512, 513, 1500}) {
      Check({"log", Array::Uniform({length}, -1, 9, {type})});
    }
  }
}

TEST_P(Types, EightBitActivationsGiveTheSameBytesEverywhere) {
  for (const Type from : {kUint8, kInt8}) {
    for (const Type to : {kUint8, kInt8}) {
      for (const reference::Activation& activation : reference::Activations()) {
        for (const float scale : {0.013F, 0.0625F, 0.5F}) {
          const Request request =
              Scaled(To(activation.name, to), Array::EveryCode({from, scale, 100}));
          const std::optional<Array> here = Check(request);
          const std::optional<Array> on_cpu = Check(request, {BackendKind::kCpu});
          if (here && on_cpu) Report(request, Differences(*here, *on_cpu));
        }
      }
    }
  }
}

TEST_P(Types, IdentityConvertsBetweenEveryPair) {
  for (const Type from : kTypes) {
    const Array x =
        from == kFp32 ? Array::Of(FloatSample(1 << 16)) : Array::EveryCode(Typical(from));
    for (const Type to : kTypes) Check(Scaled(To("identity", to), x));
  }
}

TEST_P(Types, EveryTailOfEveryPair) {
  for (const Type from : kTypes) {
    for (const Type to : kTypes) {
      for (int64_t length = 0; length <= 67; ++length) {
        Check(Scaled(To("identity", to), Array::Uniform({length}, -9, 9, Typical(from))));
      }
    }
  }
}

TEST_P(Types, FloatsRoundToNearestEven) {
  for (const Type type : {kFp16, kBf16}) Check({CastTo({type}), RoundingCases({type})});

  CheckValues({CastTo({kFp16}), Array::Of({2049, 2051, 65519, 65520, 0x1p-25F, 0x3p-25F, kNan})},
              {2048, 2052, 65504, kInf, 0, 0x1p-23F, kNan});
  CheckValues({CastTo({kBf16}), Array::Of({257, 259, -kMax, kNan})}, {256, 260, -kInf, kNan});
}

TEST_P(Types, IntegersRoundAwayFromZeroAndSaturate) {
  for (const Type type : {kUint8, kInt8, kInt16}) {
    for (const Encoding& y : {Encoding{type, 1, 0}, {type, 0x1p-7F, 101}}) {
      Check({CastTo(y), RoundingCases(y)});
    }
  }
  // The zero point is added after rounding, so it does not change which way a tie goes.
  CheckValues({CastTo({kUint8, 1, 100}), Array::Of({0.5F, -0.5F, 2.5F, -2.5F, 1e9F, -kInf, kNan})},
              {1, -1, 3, -3, 155, -100, 0});
}

// Narrowing in steps can wrap a number that is far out of range, but within the next type's.
TEST_P(Types, IntegersSaturateAtEveryPowerOfTwo) {
  std::vector<float> values;
  for (int exponent = 7; exponent <= 33; ++exponent) {
    const float power = std::ldexp(1.0F, exponent);
    values.insert(values.end(), {power - 1, power, power + 9, 1 - power, -power, -power - 9});
  }
  for (const Type type : {kUint8, kInt8, kInt16}) {
    for (const float scale : {1.0F, 0.999F}) Check({CastTo({type, scale, 5}), Array::Of(values)});
  }
}

// Multiplying by the scale's rounded reciprocal misses some of these ties.
TEST_P(Types, QuantizingDividesByTheScale) {
  for (const Type type : {kUint8, kInt8, kInt16}) {
    for (const float scale : {3.0F, 0.875F, 41.0F, 0.1F, 0.0747F}) {
      const Encoding y = {type, scale, 3};
      Check({CastTo(y), RoundingCases(y)});
    }
  }
}

TEST_P(Types, ZeroPointsAtTheEndsOfTheRange) {
  for (const Encoding& encoding : {Encoding{kUint8, 0.5F, 0},
                                   {kUint8, 0.5F, 255},
                                   {kInt8, 0.5F, -128},
                                   {kInt8, 0.5F, 127},
                                   {kInt16, 0.5F, -32768},
                                   {kInt16, 0.5F, 32767}}) {
    Check({CastTo({kFp32}), Array::EveryCode(encoding)});
    Check({CastTo(encoding), RoundingCases(encoding)});
  }
}

TEST_P(Types, TheScaleOfXMayBeAnAttribute) {
  Check({"sigmoid(x_scale=0.05, x_zero_point=90)", Array::EveryCode({kUint8, 0.05F, 90})});
  Check({"relu(x_scale=0.05)", Array::EveryCode({kInt8, 0.05F, 0})});
  Check({"tanh(x_scale=0.001, x_dtype=INT16)", Array::EveryCode({kInt16, 0.001F, 0})});
}

TEST_P(Types, ActivationsIntoAnotherType) {
  for (const auto& [from, to] :
       {std::pair{kFp32, kUint8}, {kFp16, kFp32}, {kInt8, kBf16}, {kUint8, kInt16}}) {
    Check({To("sigmoid", to), Array::Uniform({1001}, -11, 11, Typical(from))});
  }
}

// For a softmax along axis 1. Odd lengths put the starts of rows in the middle of 32-bit words.
const std::vector<Dims> kShortRows = {{67, 1, 1},   {67, 3, 1},   {33, 10, 1}, {9, 37, 1},
                                      {5, 1000, 1}, {5, 1001, 1}, {0, 3, 1}};

// These take further kernels, and a GPU driver is slow to build each for each operator and type.
const std::vector<Dims> kLongAndStrided = {{3, 4099, 1}, {3, 70'001, 1}, {3, 5, 3},
                                           {3, 21, 33},  {2, 7, 64},     {3, 1001, 3}};

// A few entries stand out, so that a long row does not round to all zeros.
Array Logits(const Dims& shape, Type type) {
  Array x = Array::Uniform(shape, -11, 2, Typical(type));
  for (size_t i = 0; i < x.size(); i += 997) x.Set(i, RandomReal(5, 11));
  return x;
}

TEST_P(Types, SoftmaxInEachType) {
  for (const Type type : kNarrowTypes) {
    for (const Dims& shape : kShortRows) {
      Check({"softmax(axis=1)", Logits(shape, type)});
      Check({"log_softmax(axis=1, beta=0.7)", Logits(shape, type)});
    }
    for (const Dims& shape : kLongAndStrided) Check({"softmax(axis=1)", Logits(shape, type)});
  }
}

TEST_P(Types, SoftmaxIntoAnotherType) {
  for (const Dims& shape : kShortRows) {
    for (const auto& [from, to] : {std::pair{kFp16, kFp32}, {kFp32, kUint8}, {kUint8, kInt8}}) {
      Check({To("softmax(axis=1)", to), Logits(shape, from)});
    }
    Check({"softmax(axis=1, y_scale=0.001, y_zero_point=3)", Logits(shape, kUint8)});
  }
  for (const Dims& shape : kLongAndStrided)
    Check({To("softmax(axis=1)", kUint8), Logits(shape, kFp32)});
}

TEST_P(Types, SoftmaxOfNanAndInfinityInEachType) {
  const std::vector<float> rows = {1, 2, 3, 1, kNan, 3, -kInf, 0, 1, kInf, 0, 1, -60000, 60000, 0};
  for (const char* name : {"softmax", "log_softmax"}) {
    for (const Type type : {kFp16, kBf16}) Check({name, Array::Of(rows, {5, 3}, {type})});
  }
  Check({To("softmax", kUint8), Array::Of(rows, {5, 3}, {})});
}

TEST_P(Types, RoiPoolInEachType) {
  for (const Type type : kNarrowTypes) {
    for (const RoiStyle style : kRoiStyles) {
      for (const int64_t channels : {1, 3, 16, 37}) {
        const RoiCase roi = {.channels = channels, .pooled_w = 3, .encoding = Typical(type)};
        for (const int boxes : {1, 31}) Check(roi.Make(style, roi.RandomBoxes(boxes)));
      }
    }
  }
}

TEST_P(Types, RoiPoolOfNanAndInfinityInEachType) {
  for (const Type type : {kFp16, kBf16}) {
    Check({"roi_pool(pooled_h=1, pooled_w=4)",
           Array::Of({kNan, 1, kNan, kNan, -kInf, -kInf, -0.0F, 0}, {1, 1, 1, 8}, {type}),
           Boxes{{0, 0, 0, 7, 0}}});
  }
}

TEST_P(Types, RoiPoolIntoAnotherType) {
  for (const auto& [from, to] : {std::pair{kUint8, kFp32}, {kFp32, kFp16}, {kFp16, kInt8}}) {
    for (const RoiStyle style : kRoiStyles) {
      const RoiCase roi = {.pooled_w = 3, .encoding = Typical(from)};
      const Request request = roi.Make(style, roi.RandomBoxes(31));
      Check(Scaled(To(request.model, to), request.x, request.rois));
    }
  }
}

using DefaultScales = Conformance;
OPSERVE_INSTANTIATE(DefaultScales, std::vector<Target>{{BackendKind::kCpu}});

// A request runs, with the scale that the reference expects, exactly if the reference has one.
TEST_P(DefaultScales, FollowTheLastStepOrAreRequired) {
  std::vector<std::string> models = {"softmax",
                                     "log_softmax",
                                     "tanh(alpha=2)",
                                     "tanh(beta=2)",
                                     "relu | sigmoid",
                                     "sigmoid | identity",
                                     "sigmoid | relu",
                                     "identity | tanh | identity",
                                     "relu | clip(max=3) | relu6",
                                     "abs | relu"};
  for (const reference::Activation& activation : reference::Activations()) {
    models.emplace_back(activation.name);
  }
  for (const std::string& model : models) {
    for (const Type from : kTypes) {
      for (const Type to : {kUint8, kInt8, kInt16}) {
        CheckOrRefuseForWantOfAScale({To(model, to), Array::Uniform({3, 7}, -4, 4, Typical(from))});
      }
    }
  }
}

TEST_P(DefaultScales, GiveWayToYScaleWithAZeroPointOfZero) {
  for (const char* model :
       {"sigmoid(y_scale=0.01)", "relu(y_scale=0.01)", "log_softmax(y_scale=0.1)"}) {
    Check({model, Array::EveryCode(Typical(kInt8))});
  }
}

}  // namespace
}  // namespace opserve::conformance
