// Activations, which are all in the hooks.

SHARED_WORDS(1);

FUNCTION uint Transform(Memory memory, Header header, uint bits) {
  return Encode(memory, header, Decode(memory, header, bits));
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Header header = record.header;
  int quads = (record.count + 3) >> 2;  // The arenas have room for a whole last quad_index.
  int first = group * (GROUP_SIZE * LANE_QUADS) + lane;

  // All loads are in flight before the first is needed.
  uint4 held[LANE_QUADS];
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    held[j] = LoadVector(memory, (header.x >> 2) + min(first + j * GROUP_SIZE, quads - 1));
  }
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    uint4 x = UnpackQuad(held[j]);
    held[j] = PackQuad(Uint4(Transform(memory, header, x.x), Transform(memory, header, x.y),
                             Transform(memory, header, x.z), Transform(memory, header, x.w)));
  }
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    int quad_index = first + j * GROUP_SIZE;
    if (quad_index < quads) StoreVector(memory, (header.y >> 2) + quad_index, held[j]);
  }
}
