// Pools bins, with the arithmetic of bin_maximum.inc or bin_average.inc. With TILED, the cells come
// from roi_tiles.inc, and else straight from x.
//
// A group takes one tile of channels and some bins of one box; a lane takes a quad of channels in a
// few bins, or in part of one. The results cross shared memory, to leave in y's order.

SHARED_WORDS(4 * GROUP_SIZE * ROI_BINS_PER_LANE(GROUP_SIZE));

#define PartShiftOf(record) (SHARES_BINS == 1 ? record.part_shift : 0)

FUNCTION int4 CellOf(Memory memory, Record record, Map map, int cell) {
  if (TILED == 0) return DecodeCell(memory, record, map, cell);
  return scratch_slots[map.origin + cell * map.cell_stride];
}

// Where two neighbouring steps of `side` start, from `offset` on in a range. They stay inside it.
FUNCTION int2 PairIn(int2 range, int offset, int side) {
  int last = range.y - side;
  return Int2(range.x + min(offset, last), range.x + min(offset + side, last));
}

// A part of a bin. It goes in blocks of two by two cells or windows, whose loads are in
// flight together, and in one flat loop, so that lanes whose bins differ in shape stay in step.
FUNCTION int4 FoldBin(Memory memory, Record record, Map map, int2 rows, int2 columns, int part) {
  if (rows.y == 0 || columns.y == 0) return Int4(0, 0, 0, 0);
  bool windows = HAS_WINDOWS == 1 && record.windows == 1 && min(rows.y, columns.y) > 1;
  int side = windows ? 2 : 1;
  int plane = windows ? record.cells : 0;
  int width = (columns.y + 2 * side - 1) & (-2 * side);  // Rounded up to whole blocks.
  int row = 0;
  int column = 0;
  int rows_on = 0;  // From one of the lane's blocks to its next.
  int columns_on = 2 * side;
  if (record.first_block + PartShiftOf(record) > 0) {
    int start = 2 * side * (record.first_block + part);
    row = start / width * 2 * side;
    column = start % width;
  }
  if (PartShiftOf(record) > 0) {
    int leap = 2 * side << record.part_shift;
    rows_on = leap / width * 2 * side;
    columns_on = leap % width;
  }

  int4 folded = Int4(kNeutral, kNeutral, kNeutral, kNeutral);
  for (int block = 0; block < record.launch_blocks && row < rows.y; ++block) {
    int2 block_rows = PairIn(rows, row, side);
    int2 block_columns = PairIn(columns, column, side);
    int2 down = CellsOf(memory, record, block_rows) * record.width + plane;
    int2 across = CellsOf(memory, record, block_columns);
    folded = FoldBlock(memory, record, block_rows, block_columns, folded,
                       CellOf(memory, record, map, down.x + across.x),
                       CellOf(memory, record, map, down.x + across.y),
                       CellOf(memory, record, map, down.y + across.x),
                       CellOf(memory, record, map, down.y + across.y));
    column += columns_on;
    row += rows_on + (column < width ? 0 : 2 * side);
    column = column < width ? column : (SHARES_BINS == 1 ? column - width : 0);
  }
  return folded;
}

// For Quotient, which is exact for small numbers, and several times faster than a division.
FUNCTION int InverseOf(int divisor) { return 0x3fffffff / divisor + 1; }
FUNCTION int Quotient(int dividend, int inverse) { return MultiplyWide(4 * dividend, inverse).x; }

FUNCTION uint ResultAt(Memory memory, Record record, int place) {
  return Encode(memory, record.header, FromTile(ToInt(shared_words[place])));
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int bins = record.pooled_h * record.pooled_w;
  int tile_and_box = group / record.bin_chunks;
  int tile = tile_and_box / record.boxes;
  int box = tile_and_box - tile * record.boxes;
  int first_bin = (group - tile_and_box * record.bin_chunks) * record.group_bins;
  int first_channel = 4 * tile << record.tile_shift;
  int own_bins = min(bins - first_bin, record.group_bins);
  int own_channels = min(record.channels - first_channel, 4 << record.tile_shift);
  bool channels_last = record.channels_last == 1;

  int own_quad = lane & ((1 << record.tile_shift) - 1);
  int image = ImageOf(memory, record, box);
  int quad_index = first_channel / 4 + own_quad;
  Map map = TILED == 1 ? MapInTiles(record, image, quad_index) : MapInX(record, image, quad_index);

  int bin_shift = record.tile_shift + PartShiftOf(record);  // A bin has 2^bin_shift lanes.
  int in_bin = lane & ((1 << bin_shift) - 1);
  int part = in_bin >> record.tile_shift;
  int results = own_bins * own_channels;
  int bins_at_once = GROUP_SIZE >> bin_shift;
  int rows_at_once = bins_at_once / record.pooled_w;
  int bin = lane >> bin_shift;
  int bin_row = (first_bin + bin) / record.pooled_w;
  for (; bin < own_bins && 4 * own_quad < own_channels; bin += bins_at_once) {
    int bin_column = first_bin + bin - bin_row * record.pooled_w;
    if (bin_column >= record.pooled_w) {
      bin_column -= record.pooled_w;
      ++bin_row;
    }
    int4 folded = FoldBin(memory, record, map, RangeOf(memory, record, box, bin_row),
                          RangeOf(memory, record, box, record.pooled_h + bin_column), part);
    bin_row += rows_at_once;

    // What earlier launches made of a large bin.
    int carry = record.header.scratch + record.carries +
                ((tile_and_box * bins + first_bin + bin) << bin_shift) + in_bin;
    if (record.first_block > 0) {
      int4 earlier = scratch_slots[carry];
      folded = Int4(JoinParts(folded.x, earlier.x), JoinParts(folded.y, earlier.y),
                    JoinParts(folded.z, earlier.z), JoinParts(folded.w, earlier.w));
    }
    if (record.unfinished == 1) scratch_slots[carry] = folded;

    uint4 result = Uint4(ToUint(folded.x), ToUint(folded.y), ToUint(folded.z), ToUint(folded.w));
    UNROLL for (int k = 0; k < 4; ++k) {
      int channel = 4 * own_quad + k;
      int place = channels_last ? bin * own_channels + channel : channel * own_bins + bin;
      if (channel < own_channels) shared_words[part * results + place] = WordOf(result, k);
    }
  }
  Barrier();

  // The group's part of y is runs of `run` elements, with `gap` between them.
  int run = channels_last ? own_channels : own_bins;
  int gap = (channels_last ? record.channels : bins) - run;
  int first =
      box * record.channels * bins + (channels_last ? first_bin * record.channels + first_channel
                                                    : first_channel * bins + first_bin);
  int count = record.unfinished == 1 ? 0 : results;
  if (gap == 0 && PartShiftOf(record) == 0 && ((first | count) & 3) == 0) {
    for (int i = 4 * lane; i < count; i += 4 * GROUP_SIZE) {
      StoreVector(
          memory, (record.header.y + first + i) >> 2,
          PackQuad(Uint4(ResultAt(memory, record, i), ResultAt(memory, record, i + 1),
                         ResultAt(memory, record, i + 2), ResultAt(memory, record, i + 3))));
    }
    return;
  }
  int inverse = InverseOf(run);
  for (int i = lane; i < count; i += GROUP_SIZE) {
    for (int other = 1; other < 1 << PartShiftOf(record); ++other) {
      shared_words[i] =
          ToUint(JoinParts(ToInt(shared_words[i]), ToInt(shared_words[other * results + i])));
    }
    StoreElementBits(memory, record.header.y + first + i + Quotient(i, inverse) * gap,
                     ResultAt(memory, record, i));
  }
}
