// The shared dialect in OpenCL C 1.2. functions.inc states the contracts.

#define FUNCTION static inline __attribute__((always_inline))
#define STRUCT(name)        \
  typedef struct name name; \
  struct name
#define UNROLL _Pragma("unroll")

// Where a lane needs only some of its quads, either the loads can be skipped or their first use.
// With both, compilers wait for each load in turn. This choice measures faster in OpenCL.
#define GUARDS_LOADS 1

#define Real float
#define DataType int
#define Uint4 (uint4)
#define Float4 (float4)
#define PackFloats as_int4
#define UnpackFloats as_float4
#define Int2 (int2)
#define Int4 (int4)
#define ToFloat(x) ((float)(x))
#define ToInt(x) ((int)(x))
#define ToUint(x) ((uint)(x))
#define AsFloat as_float
#define AsUint as_uint

#define kInfinity INFINITY
#define kNan NAN

FUNCTION float Where(bool condition, float a, float b) { return condition ? a : b; }
FUNCTION bool IsNan(float x) { return isnan(x); }
FUNCTION float Abs(float x) { return fabs(x); }
FUNCTION float Min(float a, float b) { return fmin(a, b); }
FUNCTION float Max(float a, float b) { return fmax(a, b); }
FUNCTION float Floor(float x) { return floor(x); }
FUNCTION float Log(float x) { return log(x); }
FUNCTION float Sqrt(float x) { return sqrt(x); }
FUNCTION float HalfStep(float tie, float scale, float size) {
  return as_float(as_uint(0.5f) | (as_uint(fma(-tie, scale, size)) & 0x80000000u));
}

#define HAS_FMA
FUNCTION float MulAdd(float a, float b, float c) { return fma(a, b, c); }

#ifdef HAS_PTX
// Without their care for subnormals, which the contracts waive, these are one instruction each.
FUNCTION float Exp(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
  return y;
}
FUNCTION float Divide(float a, float b) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
  return a * inverse;
}

// The value of the lane whose number differs by `offset`, among SHUFFLE_LANES that all call it.
#define SHUFFLE_LANES 32
FUNCTION uint ShuffleXor(uint value, int offset) {
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(offset));
  return other;
}
#else
FUNCTION float Exp(float x) { return exp2(x * 1.44269504f); }
FUNCTION float Divide(float a, float b) { return a / b; }
#endif

FUNCTION int CountOnes(uint x) { return popcount(x); }
FUNCTION int LeadingZeros(int x) { return clz(x); }

// The high word of a * b, in .x, and the low word in .y.
FUNCTION int2 MultiplyWide(int a, int b) { return (int2)(mul_hi(a, b), as_int((uint)a * (uint)b)); }

// a * b / 2^32, with halves rounded up, plus `addend`.
FUNCTION uint RoundedHigh(uint a, uint b, uint addend) {
  return ((ulong)a * b + upsample(addend, 0x80000000u)) >> 32;
}

// These work without cl_khr_fp16, and on private memory they are single instructions.
#define HAS_HALF_CONVERSIONS
FUNCTION float HalfToFloat(uint bits) {
  const ushort stored = bits;
  return vload_half(0, (const half*)&stored);
}
FUNCTION uint FloatToHalf(float real) {
  ushort stored;
  vstore_half_rte(real, 0, (half*)&stored);
  return stored;
}
