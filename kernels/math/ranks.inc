// Floats as integers in the same order. Shaders may take subnormals for zero, and turn a comparison
// into max(), which picks either zero; maxima of ranks are exact everywhere, and one instruction.

// The two zeros tie, and NaN is above +inf. A `flip` of -1 reverses the order.
FUNCTION int SelectionRank(float real, int flip) {
  int magnitude = ToInt(AsUint(real) & 0x7fffffffu);
  int rank = ToInt(AsUint(real)) < 0 ? -magnitude : magnitude;
  return (magnitude > 0x7f800000 ? 0x7f800001 : rank) ^ flip;
}

#define kNoRank (-0x7fffffff)  // Below every selection rank.

// The inverse with no flip, but for the sign of zero and the bits of NaN.
FUNCTION float RealOfSelectionRank(int rank) {
  return AsFloat(rank < 0 ? ToUint(-rank) | 0x80000000u : ToUint(rank));
}
