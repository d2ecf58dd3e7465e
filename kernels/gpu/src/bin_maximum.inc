// The bins of roi_pool, for roi_bins.inc. Tiles hold integers in the order of the cells' values.
//
// In torchvision the first of two zeros wins, whatever their signs. So the codes that NaNs would
// take go to the zeros, which rank by their cells, and keep their sign in the lowest bit. That
// makes a maximum free of order, and lets windows overlap.

#define HAS_WINDOWS 1
#define kNeutral (-0x7fffffff)  // The lowest finite float, and with it NaN and -inf.

FUNCTION int ToTile(float real, int cell) {
  int magnitude = PackFloat(real) & 0x7fffffff;
  bool negative = PackFloat(real) < 0;
  if (magnitude > (negative ? 0x7f7fffff : 0x7f800000)) return kNeutral;
  if (magnitude == 0) return kMostRankedCells - 2 * cell - (negative ? 1 : 2);
  return negative ? -kMostRankedCells - magnitude : kMostRankedCells - 1 + magnitude;
}

FUNCTION float FromTile(int code) {
  int sign = code >> 31;
  int magnitude = (code ^ sign) - (kMostRankedCells - 1);
  return UnpackFloat(magnitude > 0 ? magnitude | (sign << 31) : code << 31);
}

FUNCTION int2 CellsOf(Memory memory, Record record, int2 indices) { return indices; }

FUNCTION int4 FoldBlock(Memory memory, Record record, int2 rows, int2 columns, int4 folded, int4 a,
                        int4 b, int4 c, int4 d) {
  return max(max(max(folded, a), b), max(c, d));
}

#define JoinParts max
