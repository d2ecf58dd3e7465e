// Floats as integers in the same order. Shaders may take subnormals for zero, and turn a comparison
// into max(), which picks either zero; maxima of ranks are exact everywhere, and one instruction.

#define kRankOfZero 0
#define kRankOfNegativeZero (-1)
#define kLowestRank (-0x7f800000)  // That of the lowest finite float.

// The mapping is its own inverse.
FUNCTION int FlipIfNegative(int bits) { return bits ^ ((bits >> 31) & 0x7fffffff); }

// NaN and -inf rank with the lowest finite float.
FUNCTION int RankOf(float real) {
  return IsNan(real) ? kLowestRank : max(FlipIfNegative(ToInt(AsUint(real))), kLowestRank);
}

FUNCTION float RealOf(int rank) { return AsFloat(ToUint(FlipIfNegative(rank))); }
