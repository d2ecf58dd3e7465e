// What selections pass around. An entry is an element's selection rank, in .x, and its position.

#define kNoEntry Int2(kNoRank, 0)

FUNCTION bool Precedes(int2 a, int2 b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }

// The softmax denominator of part of a line: its sum of exponentials against its own peak.
STRUCT(Mass) {
  float peak;
  float sum;
};

FUNCTION Mass NoMass() {
  Mass mass;
  mass.peak = -kLargestFinite;
  mass.sum = 0.0f;
  return mass;
}

FUNCTION Mass Join(Mass a, Mass b, float beta) {
  Mass both;
  both.peak = Max(a.peak, b.peak);
  both.sum =
      RescaleSum(a.sum, a.peak, both.peak, beta) + RescaleSum(b.sum, b.peak, both.peak, beta);
  return both;
}

// In scratch, an entry and a mass share a slot.
FUNCTION int4 AsSlot(int2 entry, Mass mass) {
  return Int4(entry.x, entry.y, PackFloat(mass.peak), PackFloat(mass.sum));
}

FUNCTION Mass MassInSlot(int4 slot) {
  Mass mass;
  mass.peak = UnpackFloat(slot.z);
  mass.sum = UnpackFloat(slot.w);
  return mass;
}
