// Moves a group's kShortRows between memory and shared memory, in whole quads.

#if LAYOUT == kShortRows
// The quads that hold a group's rows, as the first and their number. A group has a multiple of four
// rows, so they start on a quad.
FUNCTION int2 QuadsOfGroup(Record record, int group) {
  int teams = GROUP_SIZE >> record.team_shift;
  int rows = min(teams, record.lines - group * teams);
  return Int2(group * (teams >> 2) * record.line_length, (rows * record.line_length + 3) >> 2);
}

FUNCTION void StageRows(Memory memory, Record record, int group, int lane) {
  int2 quads = QuadsOfGroup(record, group);
  int first = (record.header.x >> 2) + quads.x;
  uint4 loaded[LANE_QUADS];
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    loaded[j] = LoadVector(memory, first + min(lane + j * GROUP_SIZE, quads.y - 1));
  }
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    int word = StagedWord(4 * (lane + j * GROUP_SIZE));
    UNROLL for (int k = 0; k < 4; ++k) shared_words[word + k] = FieldOf(loaded[j], k, X_BITS);
  }
  Barrier();
}

FUNCTION void StoreStagedRows(Memory memory, Record record, int group, int lane) {
  int2 quads = QuadsOfGroup(record, group);
  Barrier();
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    int word = StagedWord(4 * (lane + j * GROUP_SIZE));
    if (lane + j * GROUP_SIZE < quads.y) {
      StoreVector(memory, (record.header.y >> 2) + quads.x + lane + j * GROUP_SIZE,
                  PackQuad(Uint4(shared_words[word], shared_words[word + 1], shared_words[word + 2],
                                 shared_words[word + 3])));
    }
  }
}
#endif
