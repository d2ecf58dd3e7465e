// Decodes columns into scratch, as kTransposed rows. A group that has a column to itself would use
// one element of each memory transaction, every time that it went through it.

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  Header header = record.header;
  LOAD_QUADS(loaded, memory, record, seat)
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    if (4 * j >= seat.held) continue;
    scratch_slots[RowInScratch(record, seat.line) + (PositionOf(seat, 4 * j) >> 2)] = PackFloats(
        Float4(Decode(memory, header, loaded[j].x), Decode(memory, header, loaded[j].y),
               Decode(memory, header, loaded[j].z), Decode(memory, header, loaded[j].w)));
  }
}
