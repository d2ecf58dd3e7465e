// The best of each line. One that is too long for a team takes a launch for the best of each chunk,
// and one for the best of those.

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  int slots = record.header.scratch + seat.line * record.chunks;
#if PASS == kLineTotals
  int2 best = kNoEntry;
  Mass mass = NoMass();
  for (int chunk = seat.member; chunk < record.chunks; chunk += seat.team_size) {
    int4 slot = scratch_slots[slots + chunk];
    if (slot.x > best.x) best = slot.xy;
    mass = Join(mass, MassInSlot(slot), record.beta);
  }
#else
  Ranked ranked = LoadRanked(memory, record, seat, true);
  int2 best = BestOf(seat, ranked, true);
  Mass mass = ranked.mass;
#endif

  mass = TeamMass(memory, record, seat, mass);
  int top = ToInt(ReduceTeam(memory, seat, 0, kIntMaximum, ToUint(best.x)));
  int earliness = best.x == top ? -best.y : kNoRank;
  int first = -ToInt(ReduceTeam(memory, seat, 1, kIntMaximum, ToUint(earliness)));
  if (seat.member > 0 || seat.extent == 0) return;
  if (PASS == kChunkResults) {
    scratch_slots[slots + seat.chunk] = AsSlot(Int2(top, first), mass);
  } else {
    StoreChosen(memory, record, seat.line, 0, first, mass);
  }
}
