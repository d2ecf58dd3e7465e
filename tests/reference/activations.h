// The activations in float64, with their error bounds.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "tests/reference/chain.h"
#include "tests/reference/expected.h"

namespace opserve::reference {

struct Activation {
  struct Attribute {
    std::string_view name;
    float default_value;
  };
  // `a` and `b` are the attributes, in order. `x` may be infinite, but is never NaN.
  using Function = double (*)(double x, double a, double b);

  std::string_view name;
  std::vector<Attribute> attributes;
  Function formula;
  Function further_error = nullptr;  // Allowed on top of the bound that all activations share.
};

std::span<const Activation> Activations();

// Null if there is none of that name.
const Activation* FindActivation(std::string_view name);

bool AreActivations(const std::vector<Step>& steps);

// One activation or several in a row, with values for their attributes.
class ActivationChain {
 public:
  // Every step must name an activation.
  explicit ActivationChain(const std::vector<Step>& steps);
  explicit ActivationChain(std::string_view name) : ActivationChain(ParseChain(name)) {}

  // The tolerance covers the error of each step, carried through the steps after it.
  Expected operator()(float x) const { return Carry({x}); }

  // The same for an input that has an error of its own.
  Expected Carry(Expected x) const;

 private:
  struct BoundStep {
    const Activation* activation;
    std::array<double, 2> attributes;

    Expected operator()(double x) const;
  };

  std::vector<BoundStep> steps_;
};

// An activation may take a subnormal input for zero, so its result on this input is right too.
inline float FlushSubnormal(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

}  // namespace opserve::reference
