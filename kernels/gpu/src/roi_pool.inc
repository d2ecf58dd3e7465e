// Pools the tiles that roi_tiles.inc made. A group takes one tile of channels and some bins of one
// box; a lane takes a quad of channels in a few bins. The results cross shared memory, to leave in
// y's order. Groups go box by box within a tile, which therefore stays in cache.

SHARED_WORDS(4 * GROUP_SIZE * kRoiBinsPerLane);

// As torchvision compares: NaN never wins, and the first of two zeros does.
FUNCTION float4 KeepGreater(float4 best, float4 value) {
  return Float4(value.x > best.x ? value.x : best.x, value.y > best.y ? value.y : best.y,
                value.z > best.z ? value.z : best.z, value.w > best.w ? value.w : best.w);
}

// Folds this launch's part of a bin into `best`. `origin` is the slot of the lane's quad in cell 0.
FUNCTION float4 PoolBin(Memory memory, Record record, int box, int bin, int origin, float4 best) {
  int bin_row = bin / record.pooled_w;
  int ranges = record.header.table + record.boxes + 2 * box * (record.pooled_h + record.pooled_w);
  int rows = ranges + 2 * bin_row;
  int columns = ranges + 2 * (record.pooled_h + bin - bin_row * record.pooled_w);
  int top = ToInt(InputWord(memory, rows));
  int left = ToInt(InputWord(memory, columns));
  int width = ToInt(InputWord(memory, columns + 1)) - left;
  int cells = (ToInt(InputWord(memory, rows + 1)) - top) * width;
  if (cells == 0) return Float4(0.0f, 0.0f, 0.0f, 0.0f);

  // One flat loop, so that lanes with bins of different shapes stay in step.
  int row = record.first_cell == 0 ? 0 : record.first_cell / width;
  int column = record.first_cell - row * width;
  int cell = (top + row) * record.width + left + column;
  int count = min(cells - record.first_cell, kRoiCellsPerLaunch);
  for (int i = 0; i < count; ++i) {
    best = KeepGreater(best, AsFloat4(scratch_slots[origin + (cell << record.tile_shift)]));
    bool row_ends = ++column == width;
    cell += row_ends ? record.width - width + 1 : 1;
    column = row_ends ? 0 : column;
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

  int quad = lane & ((1 << record.tile_shift) - 1);
  int plane_slots = record.cells << record.tile_shift;
  int image = ToInt(InputWord(memory, record.header.table + box));
  int origin = record.header.scratch + (image * record.tiles + tile) * plane_slots + quad;
  int carries = record.header.scratch + record.images * record.tiles * plane_slots;

  for (int j = 0; j < kRoiBinsPerLane; ++j) {
    int bin = (lane >> record.tile_shift) + j * bins_at_once;
    if (bin >= own_bins) break;
    int carry = carries + (((tile_and_box * bins + first_bin + bin) << record.tile_shift) + quad);
    float4 best = Float4(-kLargestFinite, -kLargestFinite, -kLargestFinite, -kLargestFinite);
    if (record.first_cell > 0) best = AsFloat4(scratch_slots[carry]);
    uint4 result = AsUint4(PoolBin(memory, record, box, first_bin + bin, origin, best));
    if (record.unfinished == 1) scratch_slots[carry] = result;
    UNROLL for (int k = 0; k < 4; ++k) {
      int channel = 4 * quad + k;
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
    StoreElementBits(memory, element, Encode(record.header, AsFloat(shared_words[i])));
  }
}
