// top_k and argmax, alone and after the steps that make them rank by logits.
#include <limits>
#include <string>
#include <vector>

#include "tests/conformance/fixture.h"

namespace opserve::conformance {
namespace {

using enum Type;

constexpr int kWhole = std::numeric_limits<int32_t>::max();
constexpr std::array kCounts = {1, 5, 50, 64, 65, 1000, kWhole};

// For a selection along axis 1. Kernels specialize on the length and the stride.
const std::vector<Dims> kRows = {{9, 2}, {7, 10}, {5, 67}, {5, 1000}, {1, 5000}, {2, 33'001}};
const std::vector<Dims> kColumns = {{3, 5, 3}, {2, 21, 37}, {1, 1501, 3}};

std::vector<Dims> RowsAndColumns() {
  std::vector<Dims> shapes = kRows;
  shapes.insert(shapes.end(), kColumns.begin(), kColumns.end());
  return shapes;
}

std::string TopK(int k, int64_t axis = 1, bool largest = true) {
  return fmt::format("top_k(k={}, axis={}, largest={})", k, axis, largest);
}

class Selection : public Conformance {
 protected:
  // Each kind of selection along axis 1. `before` is empty, or steps that end with a '|'.
  static void CheckEach(const Array& x, const std::string& before = "") {
    Check({before + "argmax(axis=1)", x});
    CheckEachTopK(x, before);
  }

  static void CheckEachTopK(const Array& x, const std::string& before) {
    for (const int k : kCounts) {
      // A software GPU is slow to sort, so long sorts have a test of their own.
      if (k > 64 && x.size() > 8000) break;
      Check({before + TopK(k), x});
      if (k == 5 || k == 65) Check({before + TopK(k, 1, /*largest=*/false), x});
      if (k > x.shape[1]) break;
    }
  }
};
OPSERVE_INSTANTIATE(Selection, TargetsWithEveryOperator());

// The results are written out, so this checks the reference too.
TEST_P(Selection, TiesGoToTheLowerIndexAndNanIsTheLargest) {
  const Array x = Array::Of({-0.0F, 3, kNan, 0, -kInf, 3, -kNan, kInf, -0.0F});
  CheckIndices({"top_k(k=9)", x}, {2, 6, 7, 1, 5, 0, 3, 8, 4});
  CheckIndices({"top_k(k=99, largest=false)", x}, {4, 0, 3, 8, 1, 5, 7, 2, 6});
  CheckValues({"top_k(k=4)", x}, {kNan, kNan, kInf, 3});
  CheckIndices({"argmax", x}, {2});
  CheckIndices({"argmax", Array::Of({-1, -0.0F, 0})}, {1});
}

TEST_P(Selection, ShortRows) {
  for (int64_t length = 1; length <= 70; ++length) CheckEach(Array::Uniform({3, length}, -9, 9));
}

TEST_P(Selection, LengthsRoundPowersOfTwo) {
  for (int64_t power = 128; power <= 1 << 17; power *= 2) {
    for (const int64_t length : {power - 1, power, power + 1}) {
      Array x = Array::Uniform({power < 2048 ? 3 : 1, length}, -9, 9);
      x.Set(length - 1, 10);
      CheckEach(x);
    }
  }
}

TEST_P(Selection, LongSorts) {
  Check({TopK(kWhole), Array::Uniform({1, 65'537}, -9, 9)});
  Check({TopK(1000), Array::Among({2, 16'384}, SpecialFloats())});
  Check({TopK(65, 1, /*largest=*/false), Array::Among({2, 8191, 3}, {-1, -0.0F, 0})});
  Check({"softmax | " + TopK(1000), Array::Uniform({1, 33'001}, -9, 9)});
}

TEST_P(Selection, ManyShortLines) {
  for (const Dims& shape : {Dims{70'001, 1}, {70'001, 3}, {4099, 33}, {1, 2, 70'001}}) {
    CheckEach(Array::Uniform(shape, -9, 9));
  }
}

TEST_P(Selection, StridedAxes) {
  for (const int64_t length : {1, 2, 21, 65, 130, 1025}) {
    for (const int64_t inner : {2, 3, 16, 17, 67}) {
      CheckEach(Array::Uniform({2, length, inner}, -9, 9));
    }
  }
  CheckEach(Array::Uniform({1, 70'001, 2}, -9, 9));
}

TEST_P(Selection, EveryAxisOfEveryRank) {
  Dims shape;
  for (const int64_t dimension : {5, 3, 1, 4, 2, 3, 2, 7}) {
    shape.push_back(dimension);
    const Array x = Array::Uniform(shape, -9, 9);
    for (int64_t axis = -std::ssize(shape); axis < std::ssize(shape); ++axis) {
      Check({TopK(3, axis), x});
      Check({fmt::format("argmax(axis={})", axis), x});
    }
  }
}

TEST_P(Selection, HeavyTies) {
  for (const Dims& shape : RowsAndColumns()) {
    CheckEach(Array::Filled(shape, -2));
    CheckEach(Array::Among(shape, {-1, -0.0F, 0}));
  }
}

// Each element displaces the best so far, or none does.
TEST_P(Selection, SortedLines) {
  for (const Dims& shape : RowsAndColumns()) {
    Array x = Array::Blank(shape);
    for (size_t i = 0; i < x.size(); ++i) x.Set(i, static_cast<float>(i));
    CheckEach(x);
  }
}

// The best elements all fall to one vector lane or work item.
TEST_P(Selection, PeriodicPeaks) {
  for (const size_t period : {32, 256}) {
    Array x = Array::Uniform({2, 20'480}, -9, 0);
    for (size_t i = 3; i < x.size(); i += period) x.Set(i, RandomReal(1, 9));
    CheckEach(x);
  }
}

TEST_P(Selection, NanInfinitiesAndSubnormals) {
  for (const Dims& shape : RowsAndColumns()) {
    CheckEach(Array::Among(shape, SpecialFloats()));
    CheckEach(Array::Among(shape, {-1e-40F, 0, 1e-45F, 1e-40F}));
    // These are what a kernel might pad a line with.
    for (const float value : {-kInf, kInf, kNan}) CheckEach(Array::Filled(shape, value));
  }
}

TEST_P(Selection, IndexTypes) {
  for (const char* type : {"INT64", "INT32", "UINT8"}) {
    const std::string attribute = fmt::format("index_dtype={}", type);
    for (const Dims& shape : {Dims{1, 1}, {7, 3}, {5, 256}, {3, 21, 7}, {1, 256, 33}}) {
      Array x = Array::Uniform(shape, -9, 9);
      x.Set(x.size() - 1, 10);
      Check({With("argmax(axis=1)", attribute), x});
      for (const int k : {1, 5, 65, kWhole}) Check({With(TopK(k), attribute), x});
    }
  }
}

TEST_P(Selection, EmptyTensors) {
  for (const Dims& shape : {Dims{0, 5}, {0, 5, 2}, {3, 5, 0}}) CheckEach(Array::Blank(shape));
  for (const char* before : {"", "softmax(axis=1) | "}) {
    for (const Dims& shape : {Dims{3, 0}, {3, 0, 2}}) CheckEachTopK(Array::Blank(shape), before);
  }
}

// Nearly all of these probabilities round to 0 or to 1.
TEST_P(Selection, RanksByLogits) {
  const Array saturated = Array::Of({-300, 40, -200, 400, 50});
  for (const std::string name : {"sigmoid", "softmax", "log_softmax"}) {
    CheckIndices({name + " | top_k(k=5)", saturated}, {3, 4, 1, 2, 0});
    CheckIndices({name + " | top_k(k=2)", Array::Of({0, 1e-30F, 2e-30F})}, {2, 1});
  }
  for (const Dims& shape : kRows) {
    CheckEachTopK(Array::Uniform(shape, -400, 400), "sigmoid | ");
    CheckEachTopK(Array::Uniform(shape, -400, 400), "log_softmax(beta=0.3) | ");
  }
  for (const Dims& shape : RowsAndColumns()) {
    CheckEach(Array::Uniform(shape, -400, 400), "softmax(axis=1) | ");
    CheckEach(Array::Uniform(shape, -5, 5), "softmax(axis=1, beta=1.7) | ");
  }
}

// Row by row: masked but for the end, but for the start, wholly; a NaN; a +inf; nothing special.
Array MaskedAndSpoiltLines(int64_t length, int64_t inner) {
  Array x = Array::Uniform({6, length, inner}, -5, 5);
  const auto set = [&](int64_t row, int64_t begin, int64_t end, float value) {
    for (int64_t i = begin; i < end; ++i) x.Set((row * length + i) * inner, value);
  };
  set(0, 0, length - 2, -kInf);
  set(1, 1 + length / 10, length, -kInf);
  set(2, 0, length, -kInf);
  set(3, length / 2, length / 2 + 1, kNan);
  set(4, length - 1, length, kInf);
  return x;
}

TEST_P(Selection, SoftmaxOfMaskedAndSpoiltLines) {
  for (const int64_t length : {3, 67, 1000, 5000, 33'001}) {
    CheckEach(MaskedAndSpoiltLines(length, 1), "softmax | ");
    CheckEachTopK(MaskedAndSpoiltLines(length, 1), "log_softmax | ");
  }
  for (const int64_t length : {3, 21, 201, 1501}) {
    CheckEach(MaskedAndSpoiltLines(length, 5), "softmax(axis=1) | ");
  }
}

TEST_P(Selection, NarrowTypes) {
  const auto logits = [](const Dims& shape, Type type) {
    return Array::Uniform(shape, -11, 11, Typical(type));
  };
  for (const Dims& shape : {Dims{9, 3}, {7, 10}, {5, 67}, {5, 1000}}) {
    Check({"softmax | " + TopK(5), logits(shape, kUint8)});
    Check({With(TopK(5), "y_dtype=INT8"), logits(shape, kInt8)});
  }
  Check({"argmax(axis=1)", logits({2, 21, 37}, kInt16)});
  Check({With(TopK(3), "y_dtype=BF16"), logits({2, 21, 37}, kBf16)});
  Check({"top_k(k=64)", Array::Among({99, 131}, SpecialFloats(), {kFp16})});
}

}  // namespace
}  // namespace opserve::conformance
