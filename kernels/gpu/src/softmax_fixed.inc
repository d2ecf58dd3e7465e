// The arithmetic of the bit-exact 8-bit softmax, for softmax.inc. It gives the bits of gemmlowp's
// fixed-point routines. The exponentials come from the host, and sit in shared memory, last first.

#define Number int
#define kAbsent (-256)  // So far below any value that it indexes the zeros before the table.
#define kLowestPeak kAbsent
#define RESCALES 0
#define kZero 0
#define kMaximum kIntMaximum
#define kSum kCappedSum
#define kTableWords 512
#define NumberFromBits ToInt
#define NumberToBits ToUint

#define kOwnWords kTableWords
SHARED_WORDS(kOwnWords + kLineWords);

#define kSignBit (X_TYPE == kInt8 ? 0x80u : 0u)

FUNCTION int ValueOf(Memory memory, Header header, uint bits) { return ToInt(bits ^ kSignBit); }
FUNCTION int Greater(int a, int b) { return max(a, b); }

FUNCTION int TermOf(Memory memory, Record record, int value, int peak) {
  return ToInt(SharedWordAt(kTableWords - 1 - peak, value));
}

// From Q0.31 to Q12.19.
FUNCTION int MassOf(int term) { return ToInt((ToUint(term) + 2048u) >> 12); }

FUNCTION int Rescale(Record record, int sum, int own_peak, int peak) { return sum; }

// SaturatingRoundingDoublingHighMul, for operands that are not both the lowest integer.
FUNCTION int Multiply(int a, int b) {
  int2 product = MultiplyWide(a, b);
  return product.x * 2 + ToInt(((ToUint(product.y) >> 30) + 1u) >> 1);
}

// 1 / (1 + x) in Q0.31, for x in [0, 1): three Newton steps in Q2.29, from 48/17 - 32/17 d.
FUNCTION int OneOverOnePlus(int x) {
  int half_denominator = (x >> 1) + 0x40000000;
  int estimate = 1515870810 + Multiply(half_denominator, -1010580540);
  UNROLL for (int i = 0; i < 3; ++i) {
    estimate += 4 * Multiply(estimate, 0x20000000 - Multiply(half_denominator, estimate));
  }
  return estimate >= 0x40000000 ? 0x7fffffff : estimate * 2;
}

STRUCT(Normalizer) {
  uint twice_reciprocal;
  int shift;
  uint half_step;
};

FUNCTION Normalizer NormalizerOf(int sum) {
  int headroom = LeadingZeros(sum);
  int reciprocal = OneOverOnePlus(ToInt((ToUint(sum) << headroom) & 0x7fffffffu));
  Normalizer normalizer;
  normalizer.twice_reciprocal = sum < kFullSum ? 2u * ToUint(reciprocal) : 0u;
  normalizer.shift = min(35 - headroom, 31);
  normalizer.half_step = 1u << (normalizer.shift - 1);
  return normalizer;
}

// The rounding product and the rounding shift, in one multiplication.
FUNCTION uint ResultOf(Memory memory, Header header, int term, Normalizer normalizer) {
  uint product = RoundedHigh(normalizer.twice_reciprocal, ToUint(term), normalizer.half_step);
  return min(product >> normalizer.shift, 255u) ^ kSignBit;
}
