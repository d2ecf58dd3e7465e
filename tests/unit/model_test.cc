#include "engine/model.h"

#include <algorithm>
#include <limits>

#include "tests/unit/testing.h"

namespace opserve {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Model Parse(std::string_view name) { return Must(Model::Parse(name)); }
absl::Status ParseStatus(std::string_view name) { return Model::Parse(name).status(); }

double ValueOf(const Model& model, std::string_view attribute, size_t step = 0) {
  return Must(model.steps()[step].values.Get(attribute));
}

// The value that a one-step model holds once it has the parameter.
double ValueAfter(std::string_view name, const Attribute& parameter) {
  Model model = Parse(name);
  EXPECT_EQ(model.Set(parameter), absl::OkStatus());
  return ValueOf(model, parameter.name);
}

std::string ChainOf(int steps) {
  std::string name = "relu";
  for (int step = 1; step < steps; ++step) name += "|relu";
  return name;
}

TEST(Model, IgnoresSpacesAndCase) {
  for (const char* name : {"linear(alpha=2,beta=1e1,y_dtype=FP16)|relu",
                           " Linear ( ALPHA = 2 , Beta = 1E1 , Y_DTYPE = fp16 ) | RELU ( ) ",
                           "\tlinear(\nalpha=2,\r\nbeta=10)\n|\nrelu(y_dtype=Fp16)\n"}) {
    SCOPED_TRACE(name);
    const Model model = Parse(name);
    EXPECT_EQ(model.Label(), "linear|relu");
    EXPECT_EQ(ValueOf(model, "alpha"), 2);
    EXPECT_EQ(ValueOf(model, "beta"), 10);
    EXPECT_EQ(model.TypeGiven("y_dtype"), DataType::kFp16);
  }
}

TEST(Model, HasTheDocumentedDefaults) {
  const struct {
    const char* name;
    const char* attribute;
    double value;
  } defaults[] = {
      {"linear", "alpha", 1},       {"linear", "beta", 0},           {"clip", "min", -kInfinity},
      {"clip", "max", kInfinity},   {"leaky_relu", "alpha", 0.01f},  {"selu", "alpha", 1.6732632f},
      {"selu", "gamma", 1.050701f}, {"hard_sigmoid", "alpha", 0.2f}, {"softmax", "axis", -1},
      {"log_softmax", "beta", 1},   {"roi_pool", "spatial_scale", 1}};
  for (const auto& [name, attribute, value] : defaults) {
    EXPECT_EQ(ValueOf(Parse(name), attribute), value) << name << " " << attribute;
  }
}

TEST(Model, TakesSixteenStepsAnd1024Bytes) {
  EXPECT_EQ(Parse(ChainOf(16)).steps().size(), 16);
  EXPECT_THAT(ParseStatus(ChainOf(17)), IsInvalid("16 steps"));
  EXPECT_EQ(Parse("relu" + std::string(1020, ' ')).Label(), "relu");
  EXPECT_THAT(ParseStatus("relu" + std::string(1021, ' ')), IsInvalid("1025", "1024"));
}

TEST(Model, SyntaxErrorsGiveTheirPlace) {
  EXPECT_THAT(ParseStatus(""), IsInvalid("column 1:", "an operator", "the end"));
  EXPECT_THAT(ParseStatus("|relu"), IsInvalid("column 1:", "an operator"));
  EXPECT_THAT(ParseStatus("relu |"), IsInvalid("column 7:", "an operator", "the end"));
  EXPECT_THAT(ParseStatus("relu||abs"), IsInvalid("column 6:", "found '|abs'"));
  EXPECT_THAT(ParseStatus("relu abs"), IsInvalid("column 6:", "'|'", "found 'abs'"));
  EXPECT_THAT(ParseStatus("relu)"), IsInvalid("column 5:", "found ')'"));
  EXPECT_THAT(ParseStatus("elu("), IsInvalid("column 5:", "attribute", "the end"));
  EXPECT_THAT(ParseStatus("elu(2)"), IsInvalid("column 6:", "'='"));
  EXPECT_THAT(ParseStatus("elu(alpha=)"), IsInvalid("column 11:", "a value"));
  EXPECT_THAT(ParseStatus("elu(alpha=1"), IsInvalid("column 12:", "')'", "the end"));
  EXPECT_THAT(ParseStatus("elu(alpha=1,)"), IsInvalid("column 13:", "attribute"));
  EXPECT_THAT(ParseStatus("elu(alpha=1 2)"), IsInvalid("column 13:", "found '2)'"));
}

TEST(Model, AnUnknownOperatorSuggestsTheNearest) {
  for (const auto& [name, nearest] : {std::pair{"sofmax", "'softmax'"},
                                      {"LogSoftmax", "'log_softmax'"},
                                      {"roipool(pooled_h=7)", "'roi_pool'"},
                                      {"relu | sigmiod", "'sigmoid'"},
                                      {"hardswish", "'hard_swish'"}}) {
    EXPECT_THAT(ParseStatus(name), Fails(absl::StatusCode::kNotFound, {nearest})) << name;
  }
}

TEST(Model, ReadsEveryFormOfANumberAndRoundsItToFloat32) {
  for (const auto& [text, value] : {std::pair<std::string, double>{"3", 3},
                                    {"+3", 3},
                                    {"-3.", -3},
                                    {".5", 0.5},
                                    {"25e-2", 0.25},
                                    {"0.1", 0.1f},
                                    {"16777217", 16777216},
                                    {"inf", kInfinity},
                                    {"-INF", -kInfinity}}) {
    EXPECT_EQ(ValueOf(Parse("clip(min=" + text + ")"), "min"), value) << text;
    EXPECT_EQ(ValueAfter("clip", {"min", text}), value) << text;
  }
  EXPECT_EQ(ValueAfter("elu", {"alpha", 0.1}), 0.1f);
  EXPECT_EQ(ValueAfter("elu", {"alpha", int64_t{-2}}), -2);
}

TEST(Model, IntegersComeInAnyFormAndAreNotRounded) {
  for (const AttributeValue& value :
       std::vector<AttributeValue>{int64_t{16777217}, 16777217.0, "16777217"s}) {
    EXPECT_EQ(ValueAfter("roi_pool", {"pooled_h", value}), 16777217);
  }
}

TEST(Model, RefusesValuesOutsideAnAttributesDomain) {
  EXPECT_THAT(ParseStatus("elu(alpha=big)"), IsInvalid("'alpha'", "'big'", "number"));
  EXPECT_THAT(ParseStatus("elu(alpha=1x)"), IsInvalid("'alpha'", "'1x'"));
  EXPECT_THAT(ParseStatus("elu(alpha=inf)"), IsInvalid("'alpha'", "finite"));
  EXPECT_THAT(ParseStatus("elu(alpha=1e39)"), IsInvalid("'alpha'", "finite"));
  EXPECT_THAT(ParseStatus("clip(max=nan)"), IsInvalid("'max'", "'nan'"));
  EXPECT_THAT(ParseStatus("celu(alpha=0)"), IsInvalid("'alpha'", "other than 0"));
  EXPECT_THAT(ParseStatus("softmax(beta=-1)"), IsInvalid("'beta'", "positive"));
  EXPECT_THAT(ParseStatus("softmax(beta=1e-60)"), IsInvalid("'beta'", "positive"));
  EXPECT_THAT(ParseStatus("softmax(axis=0.5)"), IsInvalid("'axis'", "integer"));
  EXPECT_THAT(ParseStatus("softmax(axis=4294967296)"), IsInvalid("'axis'", "integer"));
  EXPECT_THAT(ParseStatus("roi_pool(pooled_h=0)"), IsInvalid("'pooled_h'", "positive"));
  EXPECT_THAT(ParseStatus("roi_pool(layout=chw)"), IsInvalid("'layout'", "nchw, nhwc"));
  EXPECT_THAT(ParseStatus("relu(y_dtype=FP64)"), IsInvalid("'y_dtype'", "FP32"));
}

TEST(Model, RefusesParametersOfTheWrongKind) {
  EXPECT_THAT(Parse("elu").Set({"alpha", true}), IsInvalid("'alpha'", "true"));
  EXPECT_THAT(Parse("elu").Set({"alpha", ""s}), IsInvalid("'alpha'"));
  EXPECT_THAT(Parse("elu").Set({"alpha", kInfinity - kInfinity}), IsInvalid("'alpha'", "nan"));
  EXPECT_THAT(Parse("softmax").Set({"axis", std::numeric_limits<int64_t>::min()}),
              IsInvalid("'axis'", "-9223372036854775808"));
  EXPECT_THAT(Parse("roi_pool").Set({"layout", int64_t{1}}), IsInvalid("'layout'", "nchw, nhwc"));
}

TEST(Model, AParameterGoesToTheOneStepThatHasItOrToTheChain) {
  Model model = Parse("relu | selu | clip");
  EXPECT_EQ(model.Set({"GAMMA", 2.0}), absl::OkStatus());
  EXPECT_EQ(model.Set({"max", 6.0}), absl::OkStatus());
  EXPECT_EQ(model.Set({"y_dtype", " Int8 "s}), absl::OkStatus());
  EXPECT_EQ(ValueOf(model, "gamma", 1), 2);
  EXPECT_EQ(ValueOf(model, "max", 2), 6);
  EXPECT_EQ(model.TypeGiven("y_dtype"), DataType::kInt8);
  EXPECT_EQ(model.TypeGiven("x_dtype"), std::nullopt);
}

TEST(Model, StepsKeepTheirOwnAttributes) {
  const Model model = Parse("elu(alpha=2) | elu | elu(alpha=3)");
  EXPECT_THAT((std::vector{ValueOf(model, "alpha", 0), ValueOf(model, "alpha", 1),
                           ValueOf(model, "alpha", 2)}),
              ElementsAre(2, 1, 3));
}

TEST(Model, RefusesAnAttributeGivenTwiceEvenWithOneValue) {
  EXPECT_THAT(ParseStatus("elu(alpha=1, ALPHA=1)"), IsInvalid("'alpha'", "twice"));
  EXPECT_THAT(ParseStatus("relu(x_scale=1) | abs(x_scale=1)"), IsInvalid("'x_scale'", "twice"));
  EXPECT_THAT(Parse("elu(alpha=1)").Set({"alpha", 1.0}), IsInvalid("'alpha'", "twice"));
  EXPECT_THAT(Parse("elu(y_scale=1)").Set({"y_scale", 1.0}), IsInvalid("'y_scale'", "twice"));
}

TEST(Model, RefusesUnknownAndAmbiguousAttributes) {
  EXPECT_THAT(ParseStatus("softmax(bta=2)"), IsInvalid("'bta'", "axis, beta"));
  EXPECT_THAT(ParseStatus("relu(alpha=2) | elu"), IsInvalid("'alpha'", "relu takes"));
  EXPECT_THAT(Parse("relu | elu").Set({"alfa", 2.0}), IsInvalid("'alfa'", "alpha"));
  EXPECT_THAT(Parse("elu | tanh").Set({"alpha", 2.0}), IsInvalid("'alpha'", "2 steps"));
  EXPECT_THAT(Parse("elu(alpha=1) | tanh").Set({"alpha", 2.0}), IsInvalid("'alpha'", "2 steps"));
}

TEST(Model, HostileTextComesBackEscapedAndShort) {
  const std::string hostile = "\x1b[2J\x07\xff\0{}%s"s + std::string(900, 'a');
  for (const absl::Status& status :
       {ParseStatus(hostile), ParseStatus("relu \r\n" + hostile), ParseStatus("elu(" + hostile),
        ParseStatus("elu(" + hostile + "=1)"), ParseStatus("elu(alpha=" + hostile + ")"),
        Parse("elu").Set({hostile + "\n", 1.0}), Parse("elu").Set({"alpha", hostile}),
        ParseBackendKind(hostile).status()}) {
    const std::string message(status.message());
    EXPECT_THAT(message, testing::HasSubstr("\\x1b"));
    EXPECT_TRUE(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }));
    EXPECT_LT(message.size(), 500) << message;
  }
}

TEST(Model, MetadataNeedsNoAttributes) {
  const std::vector<TensorInfo> inputs = Parse("roi_pool").DeclaredInputs();
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].name, "x");
  EXPECT_EQ(inputs[0].type, DataType::kFp32);
  EXPECT_THAT(inputs[0].shape, ElementsAre(-1));
  EXPECT_EQ(inputs[1].name, "rois");

  EXPECT_EQ(Parse("relu(x_dtype=INT8)").DeclaredInputs()[0].type, DataType::kInt8);
  EXPECT_EQ(Parse("relu(x_dtype=INT8)").DeclaredOutputs()[0].type, DataType::kInt8);
  EXPECT_EQ(Parse("relu(x_dtype=INT8, y_dtype=BF16)").DeclaredOutputs()[0].type, DataType::kBf16);
}

TEST(Chains, ErrorsPointAtTheirPlace) {
  EXPECT_THAT(ParseStatus("relu | sofmax"), Fails(absl::StatusCode::kNotFound, {"column 8"}));
  EXPECT_THAT(ParseStatus("relu | top_k(k=0)"), IsInvalid("'k'", "column 14"));
  EXPECT_THAT(ParseStatus("argmax | relu"), IsInvalid("ends a chain", "column 10"));
  EXPECT_THAT(Job::Create(Must(Model::Parse("argmax(axis=0)")), {Noise({0})}).status(),
              IsInvalid("empty", "column 1"));
  EXPECT_THAT(Job::Create(Must(Model::Parse("relu | softmax(axis=2)")), {Noise({3})}).status(),
              IsInvalid("'axis'", "column 8"));
}

TEST(Chains, ALimitMayBeAllOrHuge) {
  for (const char* model : {"top_k(k=all)", "top_k(k=99999999999)"}) {
    EXPECT_EQ(MakeJob(model, {Noise({7})}).chain.outputs()[0].shape, Shape{7});
  }
  EXPECT_EQ(MakeJob("detect(head=yolov8, score_threshold=none, iou_threshold=0.5, max_output=all)",
                    {Noise({1, 5, 400})})
                .chain.outputs()[0]
                .shape,
            (Shape{400, 7}));
}

}  // namespace
}  // namespace opserve
