// The catalogue against the references, and the activations in FP32.
#include <string>
#include <vector>

#include "engine/catalogue.h"
#include "tests/conformance/fixture.h"
#include "tests/reference/activations.h"

namespace opserve::conformance {
namespace {

// The operator's name with each combination of `values` for its attributes.
std::vector<std::string> Variations(const reference::Activation& activation,
                                    const std::vector<float>& values) {
  if (activation.attributes.empty()) return {};
  std::vector<std::string> models = {std::string(activation.name)};
  for (const auto& attribute : activation.attributes) {
    std::vector<std::string> longer;
    for (const std::string& model : models) {
      for (const float value : values) {
        if (activation.name == "celu" && value == 0) continue;  // It divides by alpha.
        longer.push_back(With(model, fmt::format("{}={}", attribute.name, value)));
      }
    }
    models = longer;
  }
  return models;
}

class Activations : public Conformance {
 protected:
  static void CheckEach(const Array& x) {
    for (const reference::Activation& activation : reference::Activations()) {
      Check({std::string(activation.name), x});
    }
  }

  static void CheckAttributeValues(const std::vector<float>& values) {
    const Array x = Array::Of(FloatSample(1 << 14));
    for (const reference::Activation& activation : reference::Activations()) {
      for (const std::string& model : Variations(activation, values)) Check({model, x});
    }
  }
};
OPSERVE_INSTANTIATE(Activations, EveryTarget());

using Operators = Conformance;
OPSERVE_INSTANTIATE(Operators, EveryBackend());

TEST_P(Operators, EachInTheCatalogueHasAReference) {
  for (const OperatorSpec& spec : Catalogue()) {
    if (spec.name == "nms" || spec.name == "detect") continue;  // They have their own harness.
    Request request = {std::string(spec.name), Array::Uniform({1, 2, 3, 4}, -2, 2)};
    for (const AttributeSpec& attribute : spec.attributes) {
      if (!attribute.required) continue;
      const char* value = attribute.name == "aligned" ? "true" : "2";
      request.model = With(request.model, fmt::format("{}={}", attribute.name, value));
    }
    if (spec.inputs.back() == "rois") request.rois = {{0, 0, 0, 3, 2}};
    Check(request);
  }
}

TEST(Catalogue, EachAttributeOfAnActivationHasAReference) {
  for (const reference::Activation& activation : reference::Activations()) {
    const absl::StatusOr<const OperatorSpec*> spec = FindOperator(activation.name);
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ((*spec)->attributes.size(), activation.attributes.size()) << activation.name;
  }
}

TEST_P(Activations, SpecialValuesAndASampleOfAllFloats) {
  CheckEach(Array::Of(FloatSample(1 << 18)));
}

// A vector's lanes must not affect each other, as they can when a kernel branches on any lane.
TEST_P(Activations, SpecialValuesAmongOrdinaryOnes) {
  constexpr int64_t kSpacing = 17;
  const std::vector<float> special = SpecialFloats();
  Array x = Array::Uniform({std::ssize(special), kSpacing}, -1, 1);
  for (size_t i = 0; i < special.size(); ++i) x.Set(i * kSpacing, special[i]);
  CheckEach(x);
}

TEST_P(Activations, OddLengths) {
  for (const int64_t length : {1, 3, 37, 1021}) CheckEach(Array::Uniform({length}, -8, 8));
}

TEST_P(Activations, EveryTail) {
  for (const int64_t body : {0, 4096}) {
    for (int64_t tail = 1; tail <= 130; ++tail) {
      Check({"sigmoid", Array::Uniform({body + tail}, -8, 8)});
    }
  }
}

TEST_P(Activations, LengthsAroundPowersOfTwo) {
  for (int64_t power = 256; power <= 1 << 20; power *= 2) {
    for (const int64_t length : {power - 1, power, power + 1}) {
      Check({"linear(alpha=3, beta=1)", Array::Uniform({length}, -8, 8)});
    }
  }
}

TEST_P(Activations, RanksZeroToEightAndEmptyTensors) {
  for (const Dims& shape : {Dims{}, Dims{2, 1, 3, 1, 2, 2, 1, 3}, Dims{0}, Dims{3, 0, 2}}) {
    CheckEach(Array::Uniform(shape, -8, 8));
  }
}

TEST_P(Activations, OrdinaryAttributeValues) {
  CheckAttributeValues({0, 0.3F, -0.5F, 1.702F, -3, 8});
}

TEST_P(Activations, SmallAndLargeAttributeValues) {
  CheckAttributeValues({0.001F, -0.001F, 100, -100});
}

TEST_P(Activations, SiluOnEitherSideOfItsShorterFormula) {
  for (const char* model : {"silu(alpha=0.25)", "silu(alpha=0.2499)"}) {
    Check({model, Array::Of(SpecialFloats())});
    Check({model, Array::Uniform({4001}, -420, 40)});
  }
}

// The range holds about fifty floats, so each comes up.
TEST_P(Activations, ExpOnEitherSideOfOverflow) {
  Check({"exp", Array::Uniform({1000}, 88.7226, 88.723)});
}

// The exponent is large enough here that its roundings come near the bound.
TEST_P(Activations, CeluJustShortOfOverflow) {
  Check({"celu(alpha=-0.001)", Array::Uniform({1 << 14}, -0.096, -0.088)});
}

TEST_P(Activations, ClipWithOneBound) {
  for (const char* model : {"clip(min=-1)", "clip(max=2)", "clip(min=-inf, max=inf)"}) {
    Check({model, Array::Of(SpecialFloats())});
  }
}

TEST_P(Activations, Chains) {
  const Array x = Array::Of(FloatSample(1 << 15));
  for (const char* model : {
           "linear | silu | clip",
           "linear(alpha=1.5, beta=-0.25) | silu(alpha=1.702) | clip(min=-0.1, max=6)",
           "linear(alpha=2, beta=1) | linear(alpha=-0.5, beta=3)",  // Each keeps its own values.
           "abs | sqrt | log | tanh(beta=0.1)",
       }) {
    Check({model, x});
  }
}

TEST_P(Activations, TheLongestChain) {
  std::string model = "leaky_relu(alpha=0.5)";
  for (int step = 1; step < 16; ++step) {
    model += fmt::format(" | linear(alpha={}, beta={})", step % 2 == 0 ? -0.9 : 1.2, step);
  }
  Check({model, Array::Uniform({1001}, -8, 8)});
}

}  // namespace
}  // namespace opserve::conformance
