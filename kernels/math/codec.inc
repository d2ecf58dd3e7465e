// Stored elements to float32 and back, in the shared dialect. It uses only integer operations and
// float sums and products, so all back ends that round those to nearest give the same bits.
// Callers pass a constant `type`, which leaves one branch-free path.
//
// Besides the usual, each language supplies HalfStep(tie, scale, size): -0.5 if tie * scale,
// unrounded, is above size, else 0.5. `tie` is a whole number and a half, and none is negative.

#ifndef HAS_HALF_CONVERSIONS
FUNCTION float HalfToFloat(uint bits) {
  uint magnitude = (bits & 0x7fffu) << 13;
  uint normal = magnitude + (magnitude >= 0x0f800000u ? 0x70000000u : 0x38000000u);
  uint subnormal = AsUint(AsFloat(magnitude + 0x38800000u) - 6.103515625e-5f);  // Less 2^-14.
  return AsFloat((magnitude < 0x00800000u ? subnormal : normal) | ((bits & 0x8000u) << 16));
}

FUNCTION uint FloatToHalf(float real) {
  uint magnitude = AsUint(real) & 0x7fffffffu;
  uint normal = (magnitude - 0x38000000u + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
  // Floats near 0.5 are as far apart as FP16's subnormals, so the addition does the rounding.
  uint subnormal = AsUint(AsFloat(magnitude) + 0.5f) - AsUint(0.5f);
  uint number = magnitude < 0x38800000u ? subnormal : (normal < 0x7c00u ? normal : 0x7c00u);
  return (magnitude > 0x7f800000u ? 0x7e00u : number) | ((AsUint(real) >> 16) & 0x8000u);
}
#endif

FUNCTION uint FloatToBfloat(float real) {
  uint bits = AsUint(real);
  return IsNan(real) ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

FUNCTION float LowestOf(DataType type) {
  return type == kUint8 ? 0.0f : (type == kInt8 ? -128.0f : -32768.0f);
}

FUNCTION float HighestOf(DataType type) {
  return type == kUint8 ? 255.0f : (type == kInt8 ? 127.0f : 32767.0f);
}

// `bits` holds the element and is 0 above it.
FUNCTION float DecodeElement(DataType type, uint bits, float scale, float zero_point) {
  if (type == kFp32) return AsFloat(bits);
  if (type == kFp16) return HalfToFloat(bits);
  if (type == kBf16) return AsFloat(bits << 16);
  // Flipping the sign bit gives q - lowest, and or-ing that into 2^23 converts it.
  uint sign_bit = type == kUint8 ? 0u : (type == kInt8 ? 0x80u : 0x8000u);
  float biased = AsFloat((bits ^ sign_bit) | 0x4b000000u);
  return (biased - (8388608.0f - LowestOf(type) + zero_point)) * scale;
}

// The element is in the low bits of the result; the bits above it are arbitrary.
FUNCTION uint EncodeElement(DataType type, float real, float scale, float inverse_scale,
                            float zero_point) {
  if (type == kFp32) return AsUint(real);
  if (type == kFp16) return FloatToHalf(real);
  if (type == kBf16) return FloatToBfloat(real);
  // The inverse only finds the nearest tie. Comparing with that rounds the exact quotient, with no
  // division.
  float size = Abs(real);
  float tie = Floor(size * inverse_scale) + 0.5f;
  float steps = AsFloat(AsUint(tie + HalfStep(tie, scale, size)) | (AsUint(real) & 0x80000000u));
  // Adding 1.5 * 2^23 leaves the two's complement in the low bits.
  float rounder = 12582912.0f;
  float q = (IsNan(real) ? 0.0f : steps) + (rounder + zero_point);
  return AsUint(Min(Max(q, rounder + LowestOf(type)), rounder + HighestOf(type)));
}
