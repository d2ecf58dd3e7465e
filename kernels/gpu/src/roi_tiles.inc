// The first launch of a region operator. It writes the decoded map to scratch, as
// [image][tile][cell][quad of channels], so that pooling reads whole cache lines, whatever the
// layout and type.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int slot = group * GROUP_SIZE + lane;
  int plane = (slot >> record.tile_shift) / record.cells;
  int cell = (slot >> record.tile_shift) - plane * record.cells;
  int image = plane / record.tiles;
  if (image >= record.images) return;
  int quad_index = ((plane - image * record.tiles) << record.tile_shift) +
                   (slot & ((1 << record.tile_shift) - 1));

  bool channels_last = record.channels_last == 1;
  int first =
      image * record.channels * record.cells + (channels_last ? cell * record.channels : cell);
  int values[4];
  UNROLL for (int k = 0; k < 4; ++k) {
    int channel = min(4 * quad_index + k, record.channels - 1);
    values[k] = ToTile(LoadReal(memory, record.header,
                                first + (channels_last ? channel : channel * record.cells)));
  }
  scratch_slots[record.header.scratch + slot] = Int4(values[0], values[1], values[2], values[3]);
}
