// The bins of roi_align and resize, for roi_bins.inc. Tiles hold floats.

#define kNeutral 0
#define ToTile PackFloat
#define FromTile UnpackFloat

FUNCTION int4 FoldBin(Memory memory, Record record, int2 rows, int2 columns, int origin,
                      int4 before) {
  int count = min(rows.y * columns.y - record.first_cell, kRoiTapsPerLaunch);
  int row = 0;
  if (record.first_cell > 0 && count > 0) row = record.first_cell / columns.y;
  int column = record.first_cell - row * columns.y;

  // One flat loop, so that lanes whose bins have different shapes stay in step.
  float4 sum = Float4(0.0f, 0.0f, 0.0f, 0.0f);
  for (int i = 0; i < count; ++i) {
    Tap down = TapAt(memory, record, rows.x + row);
    Tap across = TapAt(memory, record, columns.x + column);
    int slot = origin + ((down.cell * record.width + across.cell) << record.tile_shift);
    sum += down.weight * across.weight * UnpackFloats(scratch_slots[slot]);
    bool row_ends = ++column == columns.y;
    row += row_ends ? 1 : 0;
    column = row_ends ? 0 : column;
  }
  return PackFloats(UnpackFloats(before) + sum);
}
