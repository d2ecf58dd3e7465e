#include "tests/reference/activations.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace opserve::reference {
namespace {

constexpr float kNoLimit = std::numeric_limits<float>::infinity();

// A product in which zero beats infinity. That gives each formula its limits at ±inf: the zero is
// either an attribute, or a factor that vanishes faster than x grows.
double Times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

double Clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Elu(double x, double alpha) { return x > 0 ? x : alpha * std::expm1(x); }

// (1 + tanh u) / 2 is sigmoid(2u), which does not cancel.
double GeluTanh(double x) {
  return Times(x, Sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double AsFloatRange(double x) { return std::abs(x) > kLargestFloat ? x * kInfinity : x; }

#define OF_X(expression)                                                                          \
  []([[maybe_unused]] double x, [[maybe_unused]] double a, [[maybe_unused]] double b) -> double { \
    return expression;                                                                            \
  }

std::vector<Activation> MakeActivations() {
  // clang-format off
  return {
      // Name, attributes a and b, formula, further error.
      {"identity", {}, OF_X(x)},
      {"abs", {}, OF_X(std::abs(x))},
      {"square", {}, OF_X(x * x)},
      {"sqrt", {}, OF_X(std::sqrt(x))},
      {"exp", {}, OF_X(std::exp(x))},
      {"log", {}, OF_X(std::log(x)), OF_X(1e-6)},
      {"linear", {{"alpha", 1}, {"beta", 0}}, OF_X(Times(a, x) + b),
       OF_X(1e-6 + 0x1p-23 * std::abs(Times(a, x)))},
      {"relu", {}, OF_X(std::max(x, 0.0))},
      {"relu6", {}, OF_X(Clip(x, 0, 6))},
      {"clip", {{"min", -kNoLimit}, {"max", kNoLimit}}, OF_X(Clip(x, a, b))},
      {"leaky_relu", {{"alpha", 0.01F}}, OF_X(x > 0 ? x : Times(a, x))},
      {"thresholded_relu", {{"alpha", 1}}, OF_X(x > a ? x : 0)},
      {"sigmoid", {}, OF_X(Sigmoid(x))},
      {"log_sigmoid", {}, OF_X(-Softplus(-x))},
      {"tanh", {{"alpha", 1}, {"beta", 1}}, OF_X(a * std::tanh(Times(b, x)))},
      {"softplus", {}, OF_X(Softplus(x))},
      {"softsign", {}, OF_X(std::isinf(x) ? std::copysign(1.0, x) : x / (1 + std::abs(x)))},
      {"elu", {{"alpha", 1}}, OF_X(Elu(x, a))},
      {"celu", {{"alpha", 1}}, OF_X(x > 0 ? x : a * std::expm1(x / a))},
      {"selu", {{"alpha", 1.6732632F}, {"gamma", 1.050701F}}, OF_X(Times(b, Elu(x, a)))},
      {"gelu", {}, OF_X(Times(x, std::erfc(-x / std::numbers::sqrt2) / 2)), OF_X(1e-6)},
      {"gelu_tanh", {}, OF_X(GeluTanh(x)), OF_X(1e-6)},
      {"silu", {{"alpha", 1}}, OF_X(Times(x, Sigmoid(Times(a, x))))},
      {"mish", {}, OF_X(Times(x, std::tanh(Softplus(x))))},
      {"hard_sigmoid", {{"alpha", 0.2F}, {"beta", 0.5F}}, OF_X(Clip(Times(a, x) + b, 0, 1)),
       OF_X(1e-6)},
      {"hard_swish", {}, OF_X(Times(x, Clip(x / 6 + 0.5, 0, 1))), OF_X(1e-6)},
  };
  // clang-format on
}

#undef OF_X

}  // namespace

std::span<const Activation> Activations() {
  static const std::vector<Activation> activations = MakeActivations();
  return activations;
}

const Activation* FindActivation(std::string_view name) {
  for (const Activation& activation : Activations()) {
    if (activation.name == name) return &activation;
  }
  return nullptr;
}

bool AreActivations(const std::vector<Step>& steps) {
  return std::ranges::all_of(steps, [](const Step& step) { return FindActivation(step.name); });
}

ActivationChain::ActivationChain(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    BoundStep bound = {FindActivation(step.name), {}};
    size_t index = 0;
    for (const auto& [name, default_value] : bound.activation->attributes) {
      bound.attributes.at(index++) = step.Real(name, default_value);
    }
    steps_.push_back(bound);
  }
}

Expected ActivationChain::BoundStep::operator()(double x) const {
  if (std::isnan(x)) return {x};
  const auto [a, b] = attributes;
  const double value = activation->formula(x, a, b);
  if (!std::isfinite(value)) return {value};
  const double further = activation->further_error ? activation->further_error(x, a, b) : 0;
  return {value, 1e-5 * std::abs(value) + 1e-35 + further};
}

Expected ActivationChain::Carry(Expected x) const {
  Expected result = x;
  for (const BoundStep& step : steps_) {
    const Expected input = result;
    result = step(AsFloatRange(input.value));
    if (input.tolerance == 0) continue;
    // The step's input lies in so narrow an interval that the ends give its extremes.
    for (const double end : {input.value - input.tolerance, input.value + input.tolerance}) {
      const Expected at_end = step(AsFloatRange(end));
      result.tolerance =
          std::fmax(result.tolerance, std::abs(at_end.value - result.value) + at_end.tolerance);
    }
  }
  return result;
}

}  // namespace opserve::reference
