// The arithmetic of softmax, or with IS_LOG of log_softmax, for softmax.inc and selection.
//
// No line needs a test for NaN or infinity. With NaN or +inf some exponent is NaN, with only -inf
// the sum is 0, and either reaches every result through the normalizer.

#define Number float
#define kAbsent (-kInfinity)
#define kLowestPeak (-kLargestFinite)  // So that a chunk of only -inf sums to 0.
#define RESCALES 1
#define kZero 0.0f
#define kMaximum kFloatMaximum
#define kSum kFloatSum
#define kTableWords 0
#define NumberFromBits AsFloat
#define NumberToBits AsUint

FUNCTION float ValueOf(Memory memory, Header header, uint bits) {
  return Decode(memory, header, bits);
}
FUNCTION float Greater(float a, float b) { return Max(a, b); }

FUNCTION float TermOf(Memory memory, Record record, float value, float peak) {
  float exponent = SoftmaxExponent(value, peak, record.beta);
  return IS_LOG == 1 ? exponent : Exp(exponent);
}

FUNCTION float MassOf(float term) { return IS_LOG == 1 ? Exp(term) : term; }

FUNCTION float Rescale(Record record, float sum, float own_peak, float peak) {
  return RescaleSum(sum, own_peak, peak, record.beta);
}

#define Normalizer float

FUNCTION float NormalizerOf(float sum) {
  return IsNan(sum) || sum == 0.0f ? kNan : (IS_LOG == 1 ? Log(sum) : 1.0f / sum);
}

FUNCTION uint ResultOf(Memory memory, Header header, float term, float normalizer) {
  return Encode(memory, header, IS_LOG == 1 ? term - normalizer : term * normalizer);
}
