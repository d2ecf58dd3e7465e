// Pools the tiles that roi_tiles.inc made, with the FoldBin of bin_maximum.inc or bin_average.inc,
// which folds this launch's part of a bin into what came before.
//
// A group takes one tile of channels and some bins of one
// box; a lane takes a quad of channels in a few bins. The results cross shared memory, to leave in
// y's order. Groups go box by box within a tile, which therefore stays in cache.

SHARED_WORDS(4 * GROUP_SIZE * kRoiBinsPerLane);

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
  int image = ImageOf(memory, record, box);
  int origin = record.header.scratch + (image * record.tiles + tile) * plane_slots + quad_index;
  int carries = record.header.scratch + record.images * record.tiles * plane_slots;

  for (int j = 0; j < kRoiBinsPerLane; ++j) {
    int bin = (lane >> record.tile_shift) + j * bins_at_once;
    if (bin >= own_bins) break;
    int carry =
        carries + (((tile_and_box * bins + first_bin + bin) << record.tile_shift) + quad_index);
    int4 folded = Int4(kNeutral, kNeutral, kNeutral, kNeutral);
    if (record.first_cell > 0) folded = scratch_slots[carry];
    int bin_row = (first_bin + bin) / record.pooled_w;
    int bin_column = first_bin + bin - bin_row * record.pooled_w;
    folded = FoldBin(memory, record, RangeOf(memory, record, box, bin_row),
                     RangeOf(memory, record, box, record.pooled_h + bin_column), origin, folded);
    if (record.unfinished == 1) scratch_slots[carry] = folded;
    uint4 result = Uint4(ToUint(folded.x), ToUint(folded.y), ToUint(folded.z), ToUint(folded.w));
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
  int first =
      box * record.channels * bins + (channels_last ? first_bin * record.channels + first_channel
                                                    : first_channel * bins + first_bin);
  int count = record.unfinished == 1 ? 0 : own_bins * own_channels;
  for (int i = lane; i < count; i += GROUP_SIZE) {
    int element = first + i;
    if (gap > 0) element += i / run * gap;
    StoreReal(memory, record.header, element, FromTile(ToInt(shared_words[i])));
  }
}
