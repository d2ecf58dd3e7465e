// softmax and log_softmax in FP32, and the bit-exact 8-bit softmax.
#include <optional>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/verify.h"

namespace opserve::conformance {
namespace {

// Each length up to 70, then those around each power of two up to 2^17.
std::vector<int64_t> RowLengths() {
  std::vector<int64_t> lengths = {1000, 3000, 50'257};
  for (int64_t length = 1; length <= 70; ++length) lengths.push_back(length);
  for (int64_t power = 128; power <= 1 << 17; power *= 2) {
    lengths.insert(lengths.end(), {power - 1, power, power + 1});
  }
  return lengths;
}

// [outer, length, inner], for a softmax along the middle.
std::vector<Dims> StridedShapes() {
  std::vector<Dims> shapes = {{2, 70'001, 2}, {1, 4099, 67}, {1, 2, 70'001}, {1, 21, 16'384},
                              {5003, 3, 2},   {2, 300, 300}, {3, 1025, 8}};
  for (const int64_t length : {1, 2, 21, 33, 130}) {
    for (const int64_t inner : {2, 3, 4, 7, 16, 17, 64, 257}) shapes.push_back({3, length, inner});
  }
  // Either side of where the CPU changes its layout, and its blocks with and without a remainder.
  shapes.insert(shapes.end(), {{35, 32, 16},
                               {17, 27, 19},
                               {2, 35, 15},
                               {2, 63, 17},
                               {2, 64, 63},
                               {2, 64, 64},
                               {1, 3, 1400},
                               {1, 40, 129},
                               {300, 5, 3},
                               {288, 5, 3},
                               {127, 7, 9},
                               {128, 7, 9},
                               {2, 127, 5},
                               {2, 128, 5},
                               {1, 5, 959},
                               {1, 5, 960}});
  return shapes;
}

// Kernels specialize on the length and the stride, so each kind of row is tried in all of these.
struct RowForm {
  int64_t length;
  int64_t inner;
};
constexpr RowForm kRowForms[] = {{2, 1},      {10, 1}, {67, 1},  {1000, 1}, {5000, 1},
                                 {70'001, 1}, {5, 3},  {21, 36}, {3001, 5}};

// An element of a row: its place, and its value.
struct Entry {
  double where;  // From 0 for the first to 1 for the last.
  float value;
};

// Random values in [low, high], then `entries` set.
struct RowKind {
  float low;
  float high;
  std::vector<Entry> entries;
};

class Softmax : public Conformance {
 protected:
  static void CheckBoth(const Array& x, std::string_view attributes = "axis=-1") {
    for (const char* name : {"softmax", "log_softmax"}) Check({With(name, attributes), x});
  }

  // One row of each kind, with ordinary rows on all sides of it.
  static void CheckRows(const std::vector<RowKind>& kinds, std::string_view beta = "1") {
    for (const auto [length, inner] : kRowForms) {
      Array x = Array::Uniform({2 * std::ssize(kinds) + 1, length, inner}, -5, 5);
      for (int64_t k = 0; k < std::ssize(kinds); ++k) {
        const int64_t first = (2 * k + 1) * length * inner + k % inner;
        for (int64_t i = 0; i < length; ++i) {
          x.Set(first + i * inner, RandomReal(kinds[k].low, kinds[k].high));
        }
        for (const auto [where, value] : kinds[k].entries) {
          x.Set(first + static_cast<int64_t>(where * static_cast<double>(length - 1)) * inner,
                value);
        }
      }
      CheckBoth(x, fmt::format("axis=1, beta={}", beta));
    }
  }
};
OPSERVE_INSTANTIATE(Softmax, EveryTarget());

TEST_P(Softmax, RowLengths) {
  for (const int64_t length : RowLengths()) CheckBoth(Array::Uniform({3, length}, -12, 12));
}

TEST_P(Softmax, OneLongRow) {
  for (const int64_t length : {32'000, 151'936}) CheckBoth(Array::Uniform({length}, -12, 12));
}

TEST_P(Softmax, ManyShortRows) {
  for (const Dims& shape : {Dims{70'001, 1}, Dims{70'001, 3}, Dims{20'011, 10}, Dims{4099, 33}}) {
    CheckBoth(Array::Uniform(shape, -12, 12));
  }
}

TEST_P(Softmax, EveryAxisOfEveryRank) {
  Dims shape;
  for (const int64_t dimension : {5, 3, 1, 4, 2, 3, 2, 7}) {
    shape.push_back(dimension);
    for (int64_t axis = -std::ssize(shape); axis < std::ssize(shape); ++axis) {
      CheckBoth(Array::Uniform(shape, -12, 12), fmt::format("axis={}", axis));
    }
  }
}

TEST_P(Softmax, StridedAxes) {
  for (const Dims& shape : StridedShapes()) CheckBoth(Array::Uniform(shape, -12, 12), "axis=1");
}

TEST_P(Softmax, EmptyTensors) {
  for (const Dims& shape : {Dims{0, 5, 2}, Dims{5, 0, 2}, Dims{5, 2, 0}}) {
    for (const char* axis : {"axis=1", "axis=2"}) CheckBoth(Array::Blank(shape), axis);
  }
}

TEST_P(Softmax, Betas) {
  for (const char* beta : {"1e-6", "0.3", "7.7", "1e6"}) CheckRows({{-12, 12}, {990, 1000}}, beta);
}

TEST_P(Softmax, NanAndInfinitySpoilTheirOwnRowOnly) {
  CheckRows({{-5, 5, {{0, kNan}}},
             {-5, 5, {{1, kNan}}},
             {-5, 5, {{0.5, kInf}}},
             {-5, 5, {{0, -kInf}, {1, kInf}}},
             {-kInf, -kInf},
             {-kInf, -kInf, {{0.7, kNan}}}});
}

// Whole vectors, work items and parts of a row then hold nothing but -inf.
TEST_P(Softmax, MaskedEntriesGetProbabilityZero) {
  CheckRows({{-5, 5, {{0, -kInf}}},
             {-5, 5, {{1, -kInf}}},
             {-kInf, -kInf, {{0, 3}}},
             {-kInf, -kInf, {{1, -1000}}},
             {-kInf, -kInf, {{0.4, 1}, {0.9, 2}}},
             {-kInf, -kInf, {{0.5, -kMax}}}});
  CheckValues({"softmax", Array::Of({-kInf, 7, -kInf})}, {0, 1, 0}, 2e-5);
}

TEST_P(Softmax, HugeMagnitudes) {
  const std::vector<RowKind> kinds = {{-1010, -1000}, {1e6F, 1e6F + 20}, {-1e30F, 1e30F},
                                      {kMax, kMax},   {-kMax, -kMax},    {-120, 0}};
  for (const char* beta : {"1", "3"}) CheckRows(kinds, beta);
}

// x minus the maximum overflows, though beta times it may not.
TEST_P(Softmax, RowsThatSpanTheWholeRangeOfFloat) {
  for (const char* beta : {"1", "0.25", "1e-37"})
    CheckRows({{-kMax, kMax, {{0, -kMax}, {1, kMax}}}}, beta);
}

// Each small term is under half a unit in the last place of a running sum that holds the large one.
TEST_P(Softmax, OneDominantEntryAmongManyTinyOnes) {
  CheckRows(
      {{-17, -17, {{0, 0}}}, {-17, -17, {{1, 0}}}, {-18, -14, {{0.5, 0}}}, {-9, -9, {{0, 0}}}});
}

// A running maximum then changes at every element, and its rescaling errors pile up.
TEST_P(Softmax, RisingRows) {
  for (const auto [length, inner] : kRowForms) {
    for (const float rise : {0.01F, 30.0F}) {
      Array x = Array::Blank({length, inner});
      const float step = rise / static_cast<float>(x.size());
      for (size_t i = 0; i < x.size(); ++i) x.Set(i, step * static_cast<float>(i));
      CheckBoth(x, "axis=0");
    }
  }
}

std::vector<Target> CpuTargets() {
  std::vector<Target> targets = EveryTarget();
  std::erase_if(targets, [](const Target& target) { return target.backend != BackendKind::kCpu; });
  return targets;
}

using CpuSoftmax = Softmax;
OPSERVE_INSTANTIATE(CpuSoftmax, CpuTargets());

// These go a piece at a time. In one column whole pieces are masked, in one a NaN comes last, and
// in one each piece adds too little to change a plain sum.
TEST_P(CpuSoftmax, ColumnsTooLongForATile) {
  for (const auto [length, inner] : {RowForm{8201, 131}, RowForm{350'001, 3}}) {
    Array x = Array::Uniform({length, inner}, -12, 12);
    for (int64_t i = 0; i < length; ++i) {
      if (i < length / 2) x.Set(i * inner, -kInf);
      x.Set(i * inner + 2, i == 0 ? 0 : -21.5F);
    }
    x.Set((length - 1) * inner + 1, kNan);
    CheckBoth(x, "axis=0");
  }
}

TEST_P(CpuSoftmax, EightBitColumnsTooLongToStayInBytes) {
  Array x = Array::Uniform({65'537, 64}, -11, -8, Typical(Type::kInt8));
  for (size_t i = 0; i < x.size(); i += 9973) x.Set(i, RandomReal(5, 11));
  Check({"softmax(axis=0)", x});
}

TEST_P(CpuSoftmax, ASliceGivesTheSameBitsWhereverItLies) {
  constexpr int64_t kCopies = 37;
  for (const auto [length, inner] : kRowForms) {
    const Array one = Array::Uniform({1, length, inner}, -12, 12);
    const auto repeated = [&](const Array& slice) {
      Array many = {slice.encoding, {kCopies, length, inner}};
      for (int64_t i = 0; i < kCopies; ++i) {
        many.bytes.insert(many.bytes.end(), slice.bytes.begin(), slice.bytes.end());
      }
      return many;
    };
    const Request request = {"softmax(axis=1)", repeated(one)};
    const std::optional<Array> alone = Check({request.model, one});
    const std::optional<Array> together = Check(request);
    if (alone && together) Report(request, Differences(*together, repeated(*alone)));
  }
}

class FixedPointSoftmax : public Conformance {
 protected:
  // Random bytes that span `spread` codes, as UINT8 and as INT8. A few entries stand out above the
  // rest, so that long rows do not round to all zeros.
  static void CheckBothTypes(std::string_view model, const Dims& shape, float scale = 0.1F,
                             int spread = 256) {
    for (const Type type : {Type::kUint8, Type::kInt8}) {
      Array x = Array::Blank(shape, {type, scale, 7});
      for (uint8_t& byte : x.bytes) {
        const int64_t top = RandomInteger(0, 400) == 0 ? spread : (spread + 1) / 2;
        byte = static_cast<uint8_t>(RandomInteger(0, top - 1) + (type == Type::kInt8 ? 128 : 0));
      }
      Check({std::string(model), x});
    }
  }
};
OPSERVE_INSTANTIATE(FixedPointSoftmax, EveryTarget());

TEST_P(FixedPointSoftmax, RowLengths) {
  for (const int64_t length : RowLengths()) CheckBothTypes("softmax", {3, length});
}

TEST_P(FixedPointSoftmax, ManyShortRows) {
  for (const int64_t length : {2, 3, 10}) CheckBothTypes("softmax", {70'001, length}, 0.03F);
}

TEST_P(FixedPointSoftmax, StridedAxes) {
  for (const Dims& shape : StridedShapes()) CheckBothTypes("softmax(axis=1)", shape);
}

TEST_P(FixedPointSoftmax, EveryAxis) {
  for (int axis = -4; axis < 4; ++axis) {
    CheckBothTypes(fmt::format("softmax(axis={})", axis), {3, 5, 4, 7}, 0.02F);
  }
}

TEST_P(FixedPointSoftmax, ScalesAndBetas) {
  for (const float scale :
       {1e-6F, 1.0F / 256, 0.0235F, 0.1F, 0.125F, 1.0F, 15.9F, 31.0F, 1000.0F}) {
    for (const char* beta : {"beta=0.02", "beta=1", "beta=2.5"}) {
      for (const int spread : {6, 256})
        CheckBothTypes(With("softmax", beta), {40, 37}, scale, spread);
    }
  }
}

TEST_P(FixedPointSoftmax, TheSmallestMultiplier) {
  CheckBothTypes("softmax", {9, 11}, 0x1p-26F);
  const Request too_small = {"softmax(beta=0.99)", Array::Blank({4}, {Type::kUint8, 0x1p-26F})};
  EXPECT_TRUE(absl::IsInvalidArgument(Refusal(too_small)));
}

TEST_P(FixedPointSoftmax, EveryPairOfValues) {
  for (const Type type : {Type::kUint8, Type::kInt8}) {
    const Array pairs = Array::EveryCode({Type::kInt16});
    Check({"softmax", {{type, 0.04F}, {1 << 16, 2}, pairs.bytes}});
  }
}

// The sum passes 2^28, where the result becomes 0, then 2^31 and 2^32, where it would wrap.
TEST_P(FixedPointSoftmax, NearlyFlatRows) {
  for (const int64_t length :
       {255, 256, 511, 512, 513, 530, 4096, 4200, 8192, 8193, 8300, 65'537}) {
    for (const int spread : {1, 4}) {
      CheckBothTypes("softmax", {2, length}, 0.01F, spread);
      CheckBothTypes("softmax(axis=0)", {length, 2}, 0.01F, spread);
    }
  }
}

TEST_P(FixedPointSoftmax, EmptyTensors) {
  for (const Dims& shape : {Dims{0, 5}, Dims{5, 0}}) CheckBothTypes("softmax", shape);
}

}  // namespace
}  // namespace opserve::conformance
