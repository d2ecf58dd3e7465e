// What formulas are made of, in the dialect that C++, OpenCL C and GLSL ES share. Real is a float
// on a GPU and a SIMD vector on the CPU. Each language supplies:
//
//   Where(condition, a, b), IsNan, Abs, kInfinity, kNan
//   Min, Max      either operand, if one is NaN
//   Exp           to 4e-7 near 0 and 4e-6 at worst; may flush results under 1e-37; 0 at -inf
//   Log, Sqrt     of a positive normal number; Sqrt also of 0 and inf
//   Divide(a, b)  for b >= 1, to a few ulp; may give 0 once b is past 2^126
//   MulAdd        with HAS_FMA; else Head(x), which is x cut to 12 significant bits
//
// The polynomials are minimax fits, of the lowest degree that leaves room in the 1e-5 bound.

#define kSmallestNormal 1.17549435e-38f
#define kLargestFinite 3.40282347e38f

#ifndef HAS_KEEP_NAN
FUNCTION Real KeepNan(Real x, Real y) { return Where(IsNan(x), x, y); }
#endif

FUNCTION Real Clamp(Real x, Real low, Real high) { return Min(Max(x, low), high); }

// factor * x, where a factor of 0 beats an infinite x, as it does in the limit.
FUNCTION Real Times(Real factor, Real x) { return factor * Where(factor == 0.0f, 0.0f, x); }

#ifndef HAS_FMA
// a * b + c for finite operands, even where the sum cancels: the heads' product is exact.
FUNCTION Real MulAdd(Real a, Real b, Real c) {
  return (Head(a) * Head(b) + c) + (Head(a) * (b - Head(b)) + (a - Head(a)) * b);
}
#endif

// e^x - 1 cancels near 0, where this polynomial is within 2.2e-7 of it.
#define kSmallExponent 0.3f
FUNCTION Real SmallExpm1(Real x) {
  Real p = 0.499996632f + x * (0.166667581f + x * (0.0418212153f + x * 0.00833698176f));
  return x + x * x * p;
}

// 2^t and e^x - 1, for arguments up to 0; and e^x to 1e-6.
#ifndef HAS_EXPONENTIALS
FUNCTION Real Exp2(Real t) { return Exp(t * 0.693147181f); }
FUNCTION Real Expm1(Real x) { return Where(Abs(x) < kSmallExponent, SmallExpm1(x), Exp(x) - 1.0f); }

// It makes up for what Exp loses in rounding x * log2(e). It stops short of infinity, which would
// become NaN where a compiler multiplies the sum out.
FUNCTION Real PreciseExp(Real x) {
  Real bounded = Clamp(x, -200.0f, 88.7f);
  return Exp(bounded) * (1.0f + MulAdd(bounded * 1.44269504f, -0.693147181f, bounded));
}
#endif

// A ratio of polynomials, within 1.1e-6 up to 7. From there it is a line, which soon passes 1.
FUNCTION Real Tanh(Real x) {
  Real s = Min(x * x, 49.0f);
  Real p = 1.0f + s * (0.123301193f + s * (0.00229968573f + s * 4.0231198e-6f));
  Real q = 1.0f + s * (0.456629276f + s * (0.0211840011f + s * 0.00014465717f));
  return Clamp(Divide(x * p, q), -1.0f, 1.0f);
}

// ln(1 + e^x) = max(x, 0) + ln(1 + e), with e = e^-|x| in [0, 1]. The polynomial is within 1.5e-6.
FUNCTION Real Softplus(Real x) {
  Real e = Exp(-Abs(x));
  Real p = 0.151027724f + e * (-0.0678512305f + e * 0.0145883281f);
  p = -0.499907464f + e * (0.331404269f + e * (-0.236113444f + e * p));
  return Max(x, 0.0f) + e * (1.0f + e * p);
}

// The normal distribution's mass beyond x >= 0. The fit is to its logarithm, weighted by gelu's
// bound, of which it uses 38%; past the fitted range it keeps falling.
FUNCTION Real NormalTail(Real x) {
  Real p = -0.0519253459f + x * (0.00709689969f + x * -0.000472479841f);
  return Exp2(-1.0f + x * (-1.15095528f + x * (-0.459778849f + x * p)));
}

// beta * (x - peak), softmax's exponent. The difference of quarters cannot overflow, even if a
// shader compiler scales it by log2(e) first. The Where keeps such a compiler from factoring them
// out.
FUNCTION Real SoftmaxExponent(Real x, Real peak, Real beta) {
  Real quarter_peak = Where(Abs(peak) < kSmallestNormal, 0.0f, peak * 0.25f);
  return (x * 0.25f - quarter_peak) * Min(beta * 4.0f, kLargestFinite);
}

// A sum of exponentials taken against `own_peak`, as it would be against the higher `peak`.
FUNCTION Real RescaleSum(Real sum, Real own_peak, Real peak, Real beta) {
  return sum * Exp(SoftmaxExponent(own_peak, peak, beta));
}
