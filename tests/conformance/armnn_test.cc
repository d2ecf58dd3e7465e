// opserve against Arm NN's reference back end, and the places where the two differ on purpose.
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/armnn_layer.h"
#include "tests/conformance/fixture.h"
#include "tests/conformance/verify.h"

namespace opserve::conformance {
namespace {

using enum Type;
using Function = armnn::ActivationFunction;

constexpr std::array kArmNnTypes = {kFp32, kFp16, kUint8, kInt8, kInt16};

armnn::TensorInfo InfoOf(const Array& array) {
  using enum armnn::DataType;
  constexpr std::array kNames = {Float32, Float16, BFloat16, QAsymmU8, QAsymmS8, QSymmS16};
  const std::vector<unsigned> shape(array.shape.begin(), array.shape.end());
  return {static_cast<unsigned>(shape.size()), shape.data(),
          kNames[static_cast<size_t>(array.encoding.type)], array.encoding.scale,
          array.encoding.zero_point};
}

// One computation, as each of the two names it.
struct Pair {
  std::string model;
  ArmNnLayer::Add add_layer;
};

Pair Activation(std::string model, Function function, float a = 0, float b = 0) {
  const armnn::ActivationDescriptor descriptor(function, a, b);
  return {std::move(model),
          [=](armnn::INetwork& network) { return network.AddActivationLayer(descriptor); }};
}

Pair Softmax(int axis = -1, float beta = 1, bool log = false) {
  armnn::SoftmaxDescriptor descriptor;
  descriptor.m_Axis = axis;
  descriptor.m_Beta = beta;
  return {fmt::format("{}softmax(axis={}, beta={})", log ? "log_" : "", axis, beta),
          [=](armnn::INetwork& network) {
            return log ? network.AddLogSoftmaxLayer(descriptor)
                       : network.AddSoftmaxLayer(descriptor);
          }};
}

// Throws if Arm NN cannot run it.
Array RunArmNn(const Pair& pair, const Array& x, const Encoding& encoding) {
  Array y = Array::Blank(x.shape, encoding);
  ArmNnLayer(pair.add_layer, InfoOf(x), InfoOf(y)).Run(x.bytes.data(), y.bytes.data());
  return y;
}

// Arm NN's INT16 is symmetric.
Encoding Shared(Type type) { return type == kInt16 ? Encoding{type, 0.00037F, 0} : Typical(type); }

class ArmNn : public Conformance {
 protected:
  static void CheckAgreement(const Pair& pair, const Array& x) {
    Request request = Scaled(pair.model, x);
    if (x.encoding.type == kInt16 && request.model != pair.model) {
      request.model = With(pair.model, "y_scale=0.0003");
    }
    const std::optional<Array> ours = Check(request);
    if (!ours) return;

    // Each side has its own float32 error, and Arm NN's 1 + exp(x) and exp(x) - 1 round near 1.
    const Array theirs = RunArmNn(pair, x, ours->encoding);
    Report(request, ErrorsPastBound(x, *ours, [&](size_t i) {
             return reference::Expected{theirs[i], 2e-5 * std::abs(theirs[i]) + 1e-6};
           }));
  }

  // Pins both sides' results for the last element of `x`.
  static void CheckDifference(const Pair& pair, const Array& x, float ours, float theirs) {
    SCOPED_TRACE(pair.model);
    const std::optional<Array> y = Check({pair.model, x});
    if (!y) return;
    const auto is_near = [](float got, float expected) {
      return reference::ErrorShare({expected, 1e-4 * std::abs(expected)}, got) <= 1;
    };
    const size_t last = x.size() - 1;
    EXPECT_PRED2(is_near, (*y)[last], ours);
    EXPECT_PRED2(is_near, RunArmNn(pair, x, y->encoding)[last], theirs);
  }
};
OPSERVE_INSTANTIATE(ArmNn, EveryBackend());

TEST_P(ArmNn, ActivationsAgree) {
  const std::vector<Pair> pairs = {
      Activation("abs", Function::Abs),
      Activation("square", Function::Square),
      Activation("linear(alpha=0.75, beta=-2)", Function::Linear, 0.75F, -2),
      Activation("relu", Function::ReLu),
      Activation("relu6", Function::BoundedReLu, 6, 0),
      Activation("clip(min=-1, max=2.5)", Function::BoundedReLu, 2.5F, -1),
      Activation("leaky_relu(alpha=0.2)", Function::LeakyReLu, 0.2F),
      Activation("sigmoid", Function::Sigmoid),
      Activation("tanh", Function::TanH, 1, 1),
      Activation("tanh(alpha=1.7, beta=0.6)", Function::TanH, 1.7F, 0.6F),
      Activation("softplus", Function::SoftReLu),
      Activation("elu(alpha=1.5)", Function::Elu, 1.5F),
      Activation("hard_swish", Function::HardSwish),
  };
  for (const Type type : kArmNnTypes) {
    const Array x = IsQuantized(type) ? Array::EveryCode(Shared(type))
                                      : Array::Uniform({20'001}, -30, 30, {type});
    for (const Pair& pair : pairs) CheckAgreement(pair, x);
    CheckAgreement(Activation("sqrt", Function::Sqrt), Array::Uniform({2001}, 0, 11, Shared(type)));
  }
}

TEST_P(ArmNn, SoftmaxAgrees) {
  for (const Type type : kArmNnTypes) {
    CheckAgreement(Softmax(), Array::Uniform({9, 1001}, -11, 11, Shared(type)));
    for (int axis = 0; axis < 4; ++axis) {
      const Array x = Array::Uniform({3, 21, 5, 10}, -6, 6, Shared(type));
      CheckAgreement(Softmax(axis, 0.7F), x);
      if (!IsQuantized(type)) CheckAgreement(Softmax(axis, 0.7F, /*log=*/true), x);
    }
  }
}

TEST_P(ArmNn, OurSoftplusDoesNotOverflow) {
  CheckDifference(Activation("softplus", Function::SoftReLu), Array::Of({95}), 95, kInf);
}

TEST_P(ArmNn, OurSoftplusKeepsItsNegativeTail) {
  CheckDifference(Activation("softplus", Function::SoftReLu), Array::Of({-20}), 2.0612e-9F, 0);
}

TEST_P(ArmNn, OurEluDoesNotCancelNearZero) {
  CheckDifference(Activation("elu", Function::Elu, 1), Array::Of({-1e-8F}), -1e-8F, 0);
}

TEST_P(ArmNn, OurHardSwishDoesNotOverflow) {
  CheckDifference(Activation("hard_swish", Function::HardSwish), Array::Of({1e38F}), 1e38F, kInf);
}

TEST_P(ArmNn, OurRectifiersKeepNan) {
  CheckDifference(Activation("relu", Function::ReLu), Array::Of({kNan}), kNan, 0);
  CheckDifference(Activation("clip(min=-1, max=2)", Function::BoundedReLu, 2, -1),
                  Array::Of({kNan}), kNan, -1);
}

TEST_P(ArmNn, OurInfinitiesGiveTheLimit) {
  const Array x = Array::Of({-kInf});
  CheckDifference(Activation("hard_swish", Function::HardSwish), x, 0, kNan);
  CheckDifference(Activation("leaky_relu(alpha=0)", Function::LeakyReLu, 0), x, 0, kNan);
  CheckDifference(Activation("linear(alpha=0, beta=2)", Function::Linear, 0, 2), x, 2, kNan);
}

// Arm NN's reference computes it in float32, which is at most one step away.
TEST_P(ArmNn, OurEightBitSoftmaxIsTheIntegerAlgorithm) {
  CheckDifference(Softmax(), Array::Filled({1, 512}, 1, Shared(kUint8)), 0, 1.0F / 256);
}

// Arm NN's running sum drops each small term, so its largest probability stays 1.
TEST_P(ArmNn, OurSoftmaxSumDoesNotDrift) {
  Array x = Array::Filled({1, 200'000}, -17);
  x.Set(0, 0);
  CheckDifference(Softmax(), x, 4.1059e-8F, 4.1399e-8F);
}

}  // namespace
}  // namespace opserve::conformance
