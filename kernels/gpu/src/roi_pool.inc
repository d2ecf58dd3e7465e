// Pools the tiles that roi_tiles.inc made. A group takes one tile of channels and some bins of one
// box; a lane takes a quad of channels in a few bins. The results cross shared memory, to leave in
// y's order. Groups go box by box within a tile, which therefore stays in cache.

SHARED_WORDS(4 * GROUP_SIZE * kRoiBinsPerLane);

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

// Folds this launch's part of a bin into `before`. `origin` is the slot of the lane's quad in cell
// 0.
FUNCTION int4 PoolBin(Memory memory, Record record, int box, int bin, int origin, int4 before) {
  int bin_row = bin / record.pooled_w;
  int ranges = record.header.table + record.boxes + 2 * box * (record.pooled_h + record.pooled_w);
  int rows = ranges + 2 * bin_row;
  int columns = ranges + 2 * (record.pooled_h + bin - bin_row * record.pooled_w);
  int top = ToInt(InputWord(memory, rows));
  int left = ToInt(InputWord(memory, columns));
  int width = ToInt(InputWord(memory, columns + 1)) - left;
  int cells = (ToInt(InputWord(memory, rows + 1)) - top) * width;
  if (cells == 0) return Int4(kRankOfZero, kRankOfZero, kRankOfZero, kRankOfZero);

  int row = 0;
  if (record.first_cell > 0) row = record.first_cell / width;
  int column = record.first_cell - row * width;
  int count = min(cells - record.first_cell, kRoiCellsPerLaunch);
  Walk start;
  start.slot = origin + (((top + row) * record.width + left + column) << record.tile_shift);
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

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int bins = record.pooled_h * record.pooled_w;
  int bins_at_once = GROUP_SIZE >> record.tile_shift;
  int tile_and_box = group / record.bin_chunks;
  int tile = tile_and_box / record.boxes;
  int box = tile_and_box - tile * record.boxes;
  int first_bin = (group - tile_and_box * record.bin_chunks) * bins_at_once * kRoiBinsPerLane;
  int first_channel = 4 * tile << record.tile_shift;
  int own_bins = min(bins - first_bin, bins_at_once * kRoiBinsPerLane);
  int own_channels = min(record.channels - first_channel, 4 << record.tile_shift);
  bool channels_last = record.channels_last == 1;

  int quad_index = lane & ((1 << record.tile_shift) - 1);
  int plane_slots = record.cells << record.tile_shift;
  int image = ToInt(InputWord(memory, record.header.table + box)) - record.first_image;
  int origin = record.header.scratch + (image * record.tiles + tile) * plane_slots + quad_index;
  int carries = record.header.scratch + record.images * record.tiles * plane_slots;

  for (int j = 0; j < kRoiBinsPerLane; ++j) {
    int bin = (lane >> record.tile_shift) + j * bins_at_once;
    if (bin >= own_bins) break;
    int carry =
        carries + (((tile_and_box * bins + first_bin + bin) << record.tile_shift) + quad_index);
    int4 best = Int4(kLowestRank, kLowestRank, kLowestRank, kLowestRank);
    if (record.first_cell > 0) best = scratch_slots[carry];
    best = PoolBin(memory, record, box, first_bin + bin, origin, best);
    if (record.unfinished == 1) scratch_slots[carry] = best;
    uint4 result = Uint4(ToUint(best.x), ToUint(best.y), ToUint(best.z), ToUint(best.w));
    UNROLL for (int k = 0; k < 4; ++k) {
      int channel = 4 * quad_index + k;
      int place = channels_last ? bin * own_channels + channel : channel * own_bins + bin;
      if (channel < own_channels) shared_words[place] = WordOf(result, k);
    }
  }
  Barrier();

  // The group's part of y is runs of `run` elements, with `gap` between them.
  int run = channels_last ? own_channels : own_bins;
  int gap = (channels_last ? record.channels : bins) - run;
  int first = record.header.y + box * record.channels * bins +
              (channels_last ? first_bin * record.channels + first_channel
                             : first_channel * bins + first_bin);
  int count = record.unfinished == 1 ? 0 : own_bins * own_channels;
  for (int i = lane; i < count; i += GROUP_SIZE) {
    int element = first + i;
    if (gap > 0) element += i / run * gap;
    StoreElementBits(memory, element, Encode(record.header, RealOf(ToInt(shared_words[i]))));
  }
}
