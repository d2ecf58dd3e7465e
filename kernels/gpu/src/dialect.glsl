// The shared dialect in GLSL ES 3.00 and 3.10. functions.inc states the contracts.

// NVIDIA's compiler otherwise keeps short loops, and with them arrays in memory. Others ignore it.
#pragma optionNV(unroll all)

#if __VERSION__ >= 310 && defined(GL_NV_shader_thread_shuffle)
#extension GL_NV_shader_thread_shuffle : enable
#define SHUFFLE_LANES 32
#define ShuffleXor(value, offset) shuffleXorNV(value, uint(offset), 32u)
#endif

precision highp float;
precision highp int;

#define FUNCTION
#define STRUCT(name) struct name
#define UNROLL
#define GUARDS_LOADS 0  // See dialect.cl.

#define Real float
#define DataType int
#define int2 ivec2
#define uint2 uvec2
#define uint4 uvec4
#define int4 ivec4
#define Uint4 uvec4
#define float4 vec4
#define Float4 vec4
#define PackFloats floatBitsToInt
#define UnpackFloats intBitsToFloat
#define Int2 ivec2
#define Int4 ivec4
#define ToFloat float
#define ToInt int
#define ToUint uint
#define AsFloat uintBitsToFloat
#define AsUint floatBitsToUint

#define kInfinity AsFloat(0x7f800000u)
#define kNan AsFloat(0x7fc00000u)

float Where(bool condition, float a, float b) { return condition ? a : b; }

// A compiler may assume that isnan() is false, but not that bits have a value.
bool IsNan(float x) { return (AsUint(x) & 0x7fffffffu) > 0x7f800000u; }

float Abs(float x) { return abs(x); }
float Min(float a, float b) { return min(a, b); }
float Max(float a, float b) { return max(a, b); }
float Floor(float x) { return floor(x); }
float Exp(float x) { return exp2(x * 1.44269504f); }
float Log(float x) { return log(x); }
float Divide(float a, float b) { return a / b; }
float Head(float x) { return AsFloat(AsUint(x) & 0xfffff000u); }

// sqrt() may be x * inversesqrt(x), which is NaN at both ends.
float Sqrt(float x) { return x == 0.0f || x == kInfinity ? x : sqrt(x); }

// There is no fma(). Where the rounded product equals `size`, the significands' product shows which
// way it was rounded; the two sides are so close that their low 32 bits are enough.
float HalfStep(float tie, float scale, float size) {
  float product = tie * scale;
  if (product != size) return product > size ? -0.5f : 0.5f;
  uint shift = ((AsUint(size) >> 23) - (AsUint(scale) >> 23) + 1u) & 31u;
  uint exact = uint(tie * 2.0f) * ((AsUint(scale) & 0x7fffffu) | 0x800000u);
  return int(exact - (((AsUint(size) & 0x7fffffu) | 0x800000u) << shift)) > 0 ? -0.5f : 0.5f;
}

#if __VERSION__ >= 310
int CountOnes(uint x) { return bitCount(x); }
int LeadingZeros(int x) { return 31 - findMSB(x); }

// The high word of a * b, in .x, and the low word in .y.
int2 MultiplyWide(int a, int b) {
  int high;
  int low;
  imulExtended(a, b, high, low);
  return int2(high, low);
}

// a * b / 2^32, with halves rounded up, plus `addend`.
uint RoundedHigh(uint a, uint b, uint addend) {
  uint high;
  uint low;
  umulExtended(a, b, high, low);
  return high + (low >> 31) + addend;
}
#endif
