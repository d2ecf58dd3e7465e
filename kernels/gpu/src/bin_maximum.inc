// The bins of roi_pool, for roi_bins.inc. Tiles hold ranks.

#define kNeutral kLowestRank
#define ToTile RankOf
#define FromTile RealOf

// A walk over a bin's cells, row by row. It is one flat loop, so that lanes whose bins have
// different shapes stay in step.
STRUCT(Walk) {
  int slot;
  int left_in_row;
  int width;
  int to_next_cell;
  int to_next_row;
};

FUNCTION Walk Advance(Walk walk) {
  bool row_ends = walk.left_in_row == 1;
  walk.slot += row_ends ? walk.to_next_row : walk.to_next_cell;
  walk.left_in_row = row_ends ? walk.width : walk.left_in_row - 1;
  return walk;
}

// In torchvision the first of two zeros wins, whatever their signs. So a maximum of +0 is open
// until a second walk meets a zero, which is at once in a map that has been through a ReLU.
#define kOpen 0x7fffffff

FUNCTION int OpenIfZero(int best) { return best == kRankOfZero ? kOpen : best; }

FUNCTION int Settle(int best, int rank) {
  return best == kOpen && rank >= kRankOfNegativeZero ? rank : best;
}

FUNCTION int4 SettleQuad(int4 best, int4 ranks) {
  return Int4(Settle(best.x, ranks.x), Settle(best.y, ranks.y), Settle(best.z, ranks.z),
              Settle(best.w, ranks.w));
}

FUNCTION int4 FoldBin(Memory memory, Record record, int2 rows, int2 columns, int origin,
                      int4 before) {
  int width = columns.y;
  int cells = rows.y * width;
  if (cells == 0) return Int4(kRankOfZero, kRankOfZero, kRankOfZero, kRankOfZero);

  int row = 0;
  if (record.first_cell > 0) row = record.first_cell / width;
  int column = record.first_cell - row * width;
  int count = min(cells - record.first_cell, kRoiCellsPerLaunch);
  Walk start;
  start.slot = origin + (((rows.x + row) * record.width + columns.x + column) << record.tile_shift);
  start.left_in_row = width - column;
  start.width = width;
  start.to_next_cell = 1 << record.tile_shift;
  start.to_next_row = (record.width - width + 1) << record.tile_shift;

  int4 best = before;
  Walk walk = start;
  for (int i = 0; i < count; ++i, walk = Advance(walk)) best = max(best, scratch_slots[walk.slot]);

  best = Int4(OpenIfZero(best.x), OpenIfZero(best.y), OpenIfZero(best.z), OpenIfZero(best.w));
  best = SettleQuad(best, before);
  for (walk = start; max(max(best.x, best.y), max(best.z, best.w)) == kOpen; walk = Advance(walk)) {
    best = SettleQuad(best, scratch_slots[walk.slot]);
  }
  return best;
}
