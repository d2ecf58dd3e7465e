// The arithmetic of softmax, or with IS_LOG of log_softmax, for softmax.inc and selection.
//
// No line needs a test for NaN or infinity. In a line that holds NaN or +inf, or only -inf, some
// exponent is NaN, which reaches every result through the sum.

#define Number float
#define kAbsent (-kInfinity)
#define kZero 0.0f
#define kMaximum kFloatMaximum
#define kSum kFloatSum
#define kTableWords 0
#define NumberFromBits AsFloat
#define NumberToBits AsUint

SHARED_WORDS(2 * GROUP_SIZE);

FUNCTION float ValueOf(Memory memory, Header header, uint bits) {
  return Decode(memory, header, bits);
}
FUNCTION float Greater(float a, float b) { return Max(a, b); }

FUNCTION float TermOf(Memory memory, Record record, float value, float peak) {
  float exponent = SoftmaxExponent(value, peak, record.beta);
  return IS_LOG == 1 ? exponent : Exp(exponent);
}

FUNCTION float MassOf(float term) { return IS_LOG == 1 ? Exp(term) : term; }

#define Normalizer float

FUNCTION float NormalizerOf(float sum) { return KeepNan(sum, IS_LOG == 1 ? Log(sum) : 1.0f / sum); }

FUNCTION uint ResultOf(Memory memory, Header header, float term, float normalizer) {
  return Encode(memory, header, IS_LOG == 1 ? term - normalizer : term * normalizer);
}
