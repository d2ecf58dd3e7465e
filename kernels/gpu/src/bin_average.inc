// The bins of roi_align, for roi_bins.inc. Tiles hold floats, and ranges count taps.

#define HAS_WINDOWS 0
#define kNeutral 0
#define ToTile(real, cell) PackFloat(real)
#define FromTile UnpackFloat

FUNCTION int2 CellsOf(Memory memory, Record record, int2 taps) {
  return Int2(TapAt(memory, record, taps.x).cell, TapAt(memory, record, taps.y).cell);
}

// A last odd tap comes twice, at half its weight. A weight of 0 would turn infinity into NaN.
FUNCTION float4 Blend(Memory memory, Record record, int2 taps, float4 first, float4 second) {
  float share = taps.x == taps.y ? 0.5f : 1.0f;
  return share * TapAt(memory, record, taps.x).weight * first +
         share * TapAt(memory, record, taps.y).weight * second;
}

FUNCTION int4 FoldBlock(Memory memory, Record record, int2 rows, int2 columns, int4 folded, int4 a,
                        int4 b, int4 c, int4 d) {
  float4 upper = Blend(memory, record, columns, UnpackFloats(a), UnpackFloats(b));
  float4 lower = Blend(memory, record, columns, UnpackFloats(c), UnpackFloats(d));
  return PackFloats(UnpackFloats(folded) + Blend(memory, record, rows, upper, lower));
}

FUNCTION int JoinParts(int a, int b) { return PackFloat(UnpackFloat(a) + UnpackFloat(b)); }
