// Softmax in one launch, for rows that are too long for a team to hold. If they are few, a row
// has several groups. Each adds up all of it alone, in the same order, which takes less than a
// launch would. Then they share the trips that store the results.

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  Seat here = OnTrip(record, seat, -seat.chunk);
  Mass mass = NoMass();
  for (; here.held == kHeld; here = OnTrip(record, here, 1)) {
    here.held = kHeld;  // As a constant, it spares each element a test.
    mass = Join(mass, LoadRanked(memory, record, here, true).mass, record.beta);
  }
  if (here.held > 0) mass = Join(mass, LoadRanked(memory, record, here, true).mass, record.beta);
  mass = TeamMass(memory, record, seat, mass);

  Normalizer normalizer = NormalizerOf(mass.sum);
  for (; seat.held > 0; seat = OnTrip(record, seat, record.chunks)) {
    LOAD_QUADS(loaded, memory, record, seat)
    UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
      uint bits[4];
      UNROLL for (int k = 0; k < 4; ++k) {
        float value = ValueOf(memory, record.header, WordOf(loaded[j], k));
        bits[k] =
            ResultOf(memory, record.header, TermOf(memory, record, value, mass.peak), normalizer);
      }
      StoreQuad(memory, record, seat, j, Uint4(bits[0], bits[1], bits[2], bits[3]));
    }
  }
}
