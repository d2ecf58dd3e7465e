// The first launch of a region operator whose bins read the map many times over. It writes the
// decoded map to scratch, so that pooling reads whole cache lines, whatever the layout and type.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  // Neighbouring lanes follow x's order, but take at least two quads, which fill a 32-byte store.
  int side_shift = record.channels_last == 1 ? record.tile_shift : min(record.tile_shift, 1);
  int item = group * GROUP_SIZE + lane;
  int steps = (record.cells + kTileCellsPerLane - 1) / kTileCellsPerLane;
  int plane = (item >> side_shift) / steps;
  int first_cell = (item >> side_shift) - plane * steps;
  int planes = record.tiles << (record.tile_shift - side_shift);
  int image = plane / planes;
  if (image >= record.images) return;
  int quad_index = ((plane - image * planes) << side_shift) + (item & ((1 << side_shift) - 1));

  Map x = MapInX(record, image, quad_index);
  Map tiles = MapInTiles(record, image, quad_index);
  int4 own[kTileCellsPerLane];
  UNROLL for (int j = 0; j < kTileCellsPerLane; ++j) {
    own[j] = DecodeCell(memory, record, x, min(first_cell + j * steps, record.cells - 1));
  }
  UNROLL for (int j = 0; j < kTileCellsPerLane; ++j) {
    int cell = first_cell + j * steps;
    if (cell < record.cells) scratch_slots[tiles.origin + cell * tiles.cell_stride] = own[j];
    // No bin reads a window that leaves the map.
    if (HAS_WINDOWS == 1 && record.windows == 1 && cell + record.width + 1 < record.cells) {
      int4 upper = max(own[j], DecodeCell(memory, record, x, cell + 1));
      int4 lower = max(DecodeCell(memory, record, x, cell + record.width),
                       DecodeCell(memory, record, x, cell + record.width + 1));
      scratch_slots[tiles.origin + (record.cells + cell) * tiles.cell_stride] = max(upper, lower);
    }
  }
}
