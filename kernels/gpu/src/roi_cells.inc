// A quad of channels in one image of x, decoded to what tiles hold.

STRUCT(Map) {
  int origin;
  int cell_stride;
  int channel_stride;
  int last_channel;  // Counted from the quad's first. Those past it repeat it.
};

FUNCTION Map MapInX(Record record, int image, int quad_index) {
  int channel = min(4 * quad_index, record.channels - 1);
  Map map;
  map.cell_stride = record.channels_last == 1 ? record.channels : 1;
  map.channel_stride = record.channels_last == 1 ? 1 : record.cells;
  map.origin = image * record.channels * record.cells + channel * map.channel_stride;
  map.last_channel = record.channels - 1 - channel;
  return map;
}

FUNCTION int4 DecodeCell(Memory memory, Record record, Map map, int cell) {
  int values[4];
  UNROLL for (int k = 0; k < 4; ++k) {
    int element =
        map.origin + cell * map.cell_stride + min(k, map.last_channel) * map.channel_stride;
    values[k] = ToTile(LoadReal(memory, record.header, element), cell);
  }
  return Int4(values[0], values[1], values[2], values[3]);
}

// The same quad in scratch, which is [image][tile][plane][cell][quad of channels].
FUNCTION Map MapInTiles(Record record, int image, int quad_index) {
  int tile = image * record.tiles + (quad_index >> record.tile_shift);
  Map map = MapInX(record, image, quad_index);
  map.cell_stride = 1 << record.tile_shift;
  map.origin = record.header.scratch + tile * (record.cells << record.windows) * map.cell_stride +
               (quad_index & (map.cell_stride - 1));
  return map;
}
