// Every activation, once. Its includers turn this list into the catalogue, SIMD loops and shaders.
//
//   ACTIVATION(name, summary, OutputRange, its ATTRIBUTE(name, default, Domain)s, formula)
//
// A formula maps `Real x` and its attributes to a Real, with the operators + - * / < > <= >= ==,
// float literals and the functions of functions.inc. It need not handle NaN, which passes round it.
// Both sides of a Where are computed, and the side that is not chosen may be anything.
// Attributes are plain floats, on which a formula may branch.

// clang-format off
ACTIVATION(identity, "x", kUnchanged, , {
  return x;
})

ACTIVATION(abs, "|x|", kUnknown, , {
  return Abs(x);
})

ACTIVATION(square, "x^2", kUnknown, , {
  return x * x;
})

ACTIVATION(sqrt, "the square root of x", kUnknown, , {
  return Where(x < 0.0f, kNan, Sqrt(x));
})

ACTIVATION(exp, "e^x", kUnknown, , {
  return Exp(x);
})

ACTIVATION(log, "ln(x)", kUnknown, , {
  Real positive = Where(x < kInfinity, Log(x), x);
  return Where(Abs(x) < kSmallestNormal, -kInfinity, Where(x < 0.0f, kNan, positive));
})

ACTIVATION(linear, "alpha * x + beta", kUnknown,
           ATTRIBUTE(alpha, 1, kFinite) ATTRIBUTE(beta, 0, kFinite), {
  return Times(alpha, x) + beta;
})

ACTIVATION(relu, "max(x, 0)", kWithinInput, , {
  return Max(x, 0.0f);
})

ACTIVATION(relu6, "min(max(x, 0), 6)", kWithinInput, , {
  return Clamp(x, 0.0f, 6.0f);
})

ACTIVATION(clip, "min(max(x, min), max)", kWithinInput,
           ATTRIBUTE(min, -inf, kNumber) ATTRIBUTE(max, inf, kNumber), {
  return Clamp(x, min, max);
})

ACTIVATION(leaky_relu, "x if x > 0, else alpha * x", kUnknown, ATTRIBUTE(alpha, 0.01, kFinite), {
  return Where(x > 0.0f, x, Times(alpha, x));
})

ACTIVATION(thresholded_relu, "x if x > alpha, else 0", kUnknown, ATTRIBUTE(alpha, 1, kFinite), {
  return Where(x > alpha, x, 0.0f);
})

ACTIVATION(sigmoid, "1 / (1 + e^-x)", kUnit, , {
  return Divide(1.0f, 1.0f + Exp(-x));
})

ACTIVATION(log_sigmoid, "ln(sigmoid(x))", kUnknown, , {
  return -Softplus(-x);
})

ACTIVATION(tanh, "alpha * tanh(beta * x)", kPlusMinusAlpha,
           ATTRIBUTE(alpha, 1, kFinite) ATTRIBUTE(beta, 1, kFinite), {
  return alpha * Tanh(Times(beta, x));
})

ACTIVATION(softplus, "ln(1 + e^x)", kUnknown, , {
  return Softplus(x);
})

ACTIVATION(softsign, "x / (1 + |x|)", kUnknown, , {
  Real bounded = Clamp(x, -1e30f, 1e30f);
  return Divide(bounded, 1.0f + Abs(bounded));
})

ACTIVATION(elu, "x if x > 0, else alpha * (e^x - 1)", kUnknown, ATTRIBUTE(alpha, 1, kFinite), {
  return Where(x > 0.0f, x, alpha * Expm1(x));
})

// With a small negative alpha, e^z can overflow where the result does not. Its square root cannot.
ACTIVATION(celu, "x if x > 0, else alpha * (e^(x / alpha) - 1)", kUnknown,
           ATTRIBUTE(alpha, 1, kNonZero), {
  Real z = x / alpha;
  if (alpha > 0.0f) return Where(x > 0.0f, x, alpha * Expm1(z));
  Real root = PreciseExp(0.5f * z);
  Real below = Where(Abs(z) < kSmallExponent, alpha * SmallExpm1(z), alpha * root * root - alpha);
  return Where(x > 0.0f, x, below);
})

ACTIVATION(selu, "gamma * elu(x, alpha)", kUnknown,
           ATTRIBUTE(alpha, 1.6732632, kFinite) ATTRIBUTE(gamma, 1.050701, kFinite), {
  return Times(gamma, Where(x > 0.0f, x, alpha * Expm1(x)));
})

ACTIVATION(gelu, "x * (1 + erf(x / sqrt(2))) / 2", kUnknown, , {
  Real size = Min(Abs(x), 20.0f);
  return Max(x, 0.0f) - size * NormalTail(size);
})

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
ACTIVATION(gelu_tanh, "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2", kUnknown, , {
  Real bounded = Max(x, -20.0f);
  return Divide(bounded, 1.0f + Exp(bounded * (-1.59576912f - 0.0713548163f * (x * x))));
})

// With a small alpha, x can lift e^-|z| back from below float32's range. So that is applied as two
// square roots.
ACTIVATION(silu, "x * sigmoid(alpha * x)", kUnknown, ATTRIBUTE(alpha, 1, kFinite), {
  if (alpha >= 0.25f) return Divide(Max(x, -400.0f), 1.0f + Exp(-alpha * x));
  Real z = Times(alpha, x);
  Real root = PreciseExp(-0.5f * Abs(z));
  return Divide(Where(z < 0.0f, Times(root, x) * root, x), 1.0f + root * root);
})

// tanh(ln(1 + e)) = n / (n + 2), with n = e * (e + 2).
ACTIVATION(mish, "x * tanh(softplus(x))", kUnknown, , {
  Real e = Exp(Min(x, 20.0f));
  Real n = e * (e + 2.0f);
  return Where(x > 20.0f, x, Max(x, -200.0f) * Divide(n, n + 2.0f));
})

ACTIVATION(hard_sigmoid, "clip(alpha * x + beta, 0, 1)", kUnknown,
           ATTRIBUTE(alpha, 0.2, kFinite) ATTRIBUTE(beta, 0.5, kFinite), {
  return Clamp(MulAdd(alpha, Clamp(x, -kLargestFinite, kLargestFinite), beta), 0.0f, 1.0f);
})

ACTIVATION(hard_swish, "x * clip(x / 6 + 1 / 2, 0, 1)", kUnknown, , {
  return Max(x, -3.0f) * Clamp((x + 3.0f) * 0.166666672f, 0.0f, 1.0f);
})
// clang-format on
