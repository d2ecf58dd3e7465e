// JSON, conversions between types, and tables.
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "client/cli/elements.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"
#include "tests/client/testing.h"

namespace opserve::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

absl::StatusOr<TensorView> Parse(const std::string& json, DataType type = DataType::kFp32) {
  return Convert(ParseJsonTensor(json).value(), type);
}

std::string ToJson(const std::vector<Response::Output>& outputs) {
  std::ostringstream out;
  PrintJson(outputs, out);
  return out.str();
}

template <typename Half>
std::vector<uint16_t> Bits(const std::string& json) {
  std::vector<uint16_t> bits;
  for (const Half half : Elements<Half>(Parse(json, DataTypeOf<Half>()))) bits.push_back(half.bits);
  return bits;
}

TEST(JsonTest, ParsesEachRank) {
  const auto matrix = ParseJsonTensor(" [[1, -2.5, 3e2], [4, 5, 6]] ");
  EXPECT_THAT(Elements<double>(matrix), ElementsAre(1, -2.5, 300, 4, 5, 6));
  EXPECT_THAT(matrix->shape, ElementsAre(2, 3));
  EXPECT_THAT(ParseJsonTensor("7").value().shape, IsEmpty());
  EXPECT_THAT(ParseJsonTensor("[[], []]").value().shape, ElementsAre(2, 0));
  EXPECT_EQ(ParseJsonTensor("[[[[[[[[1]]]]]]]]").value().shape.size(), 8U);
}

TEST(JsonTest, NamesThePlaceOfAMistake) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[[1, 2], [3]]", "ragged: [1] is an array of 1; expected an array of 2"},
      {"[[1], 2]", "ragged: [1] is 2"},
      {"[1, [2]]", "ragged: [1] is an array of 1"},
      {R"("abc")", R"(the value is "abc"; expected a number)"},
      {"[[1, null]]", "[0][1] is null; expected a number"},
      {R"(["1"])", R"([0] is "1")"},
      {"[{}]", "an object"},
      {"[1, 2", "column 6"},
      {"[1e999]", "overflow"},
      {std::string(50000, '[') + std::string(50000, ']'), "highest rank"},
  };
  for (const auto& [json, cause] : cases) EXPECT_THAT(ParseJsonTensor(json), IsInvalid(cause));
}

TEST(JsonTest, PrintsWhatItReads) {
  const std::string json = R"([[0.1, 1e-45, 3.4028235e+38], ["NaN", "Infinity", "-Infinity"]])";
  EXPECT_THAT(Elements<float>(Parse(json)),
              ElementsAre(0.1F, 0x1p-149F, 0x1.fffffep127F, IsNan(), kInfinity, -kInfinity));
  EXPECT_EQ(ToJson({{"y", *Parse(json)}}), "{\"y\": " + json + "}\n");
  EXPECT_EQ(ToJson({{"y", *Parse("[-0.0, 0]")}}), "{\"y\": [-0.0, 0]}\n");
}

TEST(JsonTest, PrintsEveryOutputWithItsNameEscaped) {
  const std::vector<int64_t> large = {9007199254740993};
  const std::vector<float> negative_nan = {std::bit_cast<float>(0xffc00000)};
  EXPECT_EQ(ToJson({{"a\"\x1b", TensorView::Of(large, {})},
                    {"b", *Parse("[-128]", DataType::kInt8)},
                    {"c", *Parse("[[], []]")},
                    {"d", TensorView::Of(negative_nan, {})}}),
            R"({"a\"\u001b": 9007199254740993, "b": [-128], "c": [[], []], "d": "NaN"})"
            "\n");
}

TEST(ConvertTest, RoundsToNearestEven) {
  // After the exact values: two ties, a hair past a tie, and the ties at the lower end.
  EXPECT_THAT(Bits<Float16>(R"([1, -2, -0.0, 65519, "-Infinity", "NaN", 2049, 2051, 2049.0000001,
                                5.9604644775390625e-8, 2.98023223876953125e-8, 6.1005e-5])"),
              ElementsAre(0x3c00, 0xc000, 0x8000, 0x7bff, 0xfc00, 0x7e00, 0x6800, 0x6802, 0x6801,
                          0x0001, 0x0000, 0x03ff));
  EXPECT_THAT(Bits<BFloat16>(R"([1, -2, "Infinity", "NaN", 257, 259, 257.000001, 255.75, 1e-300])"),
              ElementsAre(0x3f80, 0xc000, 0x7f80, 0x7fc0, 0x4380, 0x4382, 0x4381, 0x4380, 0));
}

template <typename Half>
void ExpectEveryValueSurvivesFp32() {
  std::vector<Half> all(1 << 16);
  for (size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<uint16_t>(i);
  const auto wide = Convert(TensorView::Of(all, {1 << 16}), DataType::kFp32);
  const std::vector<float> floats = Elements<float>(wide);
  const std::vector<Half> back = Elements<Half>(Convert(*wide, DataTypeOf<Half>()));
  for (size_t i = 0; i < all.size(); ++i) {
    const size_t infinity = std::is_same_v<Half, Float16> ? 0x7c00 : 0x7f80;
    ASSERT_EQ(std::isnan(floats[i]), (i & 0x7fff) > infinity) << i;
    ASSERT_TRUE(std::isnan(floats[i]) || back[i].bits == i) << i;
  }
}

TEST(ConvertTest, WidensHalvesExactly) {
  ExpectEveryValueSurvivesFp32<Float16>();
  ExpectEveryValueSurvivesFp32<BFloat16>();
}

TEST(ConvertTest, RefusesWhatDoesNotFit) {
  EXPECT_THAT(Elements<uint8_t>(Parse("[0, 255]", DataType::kUint8)), ElementsAre(0, 255));
  EXPECT_THAT(Parse("[0, 256]", DataType::kUint8),
              IsInvalid("element 1 is 256, which does not fit UINT8"));
  EXPECT_THAT(Parse("[-1]", DataType::kUint64), IsInvalid("-1"));
  EXPECT_THAT(Parse("[0.5]", DataType::kInt32), IsInvalid("0.5"));
  EXPECT_THAT(Parse(R"(["NaN"])", DataType::kInt8), IsInvalid("nan"));
  EXPECT_THAT(Parse("[9007199254740993]", DataType::kInt64), IsInvalid("INT64"));
  EXPECT_THAT(Parse("[65520]", DataType::kFp16), IsInvalid("FP16"));
  EXPECT_THAT(Parse("[1e39]"), IsInvalid("FP32"));
  EXPECT_THAT(Parse("[2]", DataType::kBool), IsInvalid("BOOL"));
}

TEST(TableTest, ShowsASmallTensorWhole) {
  EXPECT_EQ(FormatTensor(*Parse("0.123456789")), "  0.123457\n");
  EXPECT_EQ(FormatTensor(*Parse("[]")), "");
  EXPECT_EQ(FormatTensor(*Parse("[1.5, -2]", DataType::kBf16)), "  [0]  1.5\n  [1]   -2\n");
  EXPECT_EQ(FormatTensor(*Parse(R"([[[1, "NaN"]], [[-0.25, 4]]])")),
            "            [0]  [1]\n"
            "  [0, 0]      1  nan\n"
            "  [1, 0]  -0.25    4\n");
}

TEST(TableTest, ShowsTheEdgesOfALargeTensor) {
  std::vector<int32_t> values(10000);
  std::iota(values.begin(), values.end(), 0);
  const std::string table = FormatTensor(TensorView::Of(values, {100, 100}));
  EXPECT_EQ(std::ranges::count(table, '\n'), 20);
  EXPECT_THAT(table, ::testing::HasSubstr("899\n   ...\n  [91]"));
  EXPECT_THAT(table, ::testing::EndsWith("  [99]  9900  9901  9902  ...  9997  9998  9999\n"));
}

TEST(EscapeTest, LeavesOnlyPrintableText) {
  EXPECT_EQ(Escape(R"(αx + "é" \n)"), R"(αx + "é" \n)");
  EXPECT_EQ(Escape("a\x1b[2J\r\n\x7f"), R"(a\x1b[2J\r\n\x7f)");
  EXPECT_EQ(Escape("\xc2\x9b \xe2\x80\xae"), R"(\x9b \u202e)");
  EXPECT_EQ(Escape("a\x9b b\xff"), R"(a\x9b b\xff)");
}

}  // namespace
}  // namespace opserve::cli
