// The k best of lines that a team can hold, for a k that is small beside the team.
//
// The k-th best of the lanes' bests is a cutoff that at least k elements reach, and seldom many
// more. Only k lanes hold any of them, which bounds the room that they can need. Each then finds
// its place by counting those ahead of it.

FUNCTION int CountAhead(Memory memory, Record record, Seat seat, int entries, int2 own) {
  int ahead = 0;
  for (int i = 0; i < entries; ++i) {
    ahead += Precedes(EntryAt(memory, IndexOfEntry(record, seat, i)), own) ? 1 : 0;
  }
  return ahead;
}

FUNCTION void NoteCutoff(Memory memory, Seat seat, int2 cutoff) {
  shared_words[NoteOf(seat, 1)] = ToUint(cutoff.x);
  shared_words[NoteOf(seat, 2)] = ToUint(cutoff.y);
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  Ranked ranked = LoadRanked(memory, record, seat, true);
  Mass mass = TeamMass(memory, record, seat, ranked.mass);

  int2 best = BestOf(seat, ranked, false);
  PutEntry(memory, IndexOfEntry(record, seat, seat.member), best);
  if (seat.member == 0) {
    shared_words[NoteOf(seat, 0)] = 0u;
    NoteCutoff(memory, seat, kNoEntry);  // For a team of fewer than k.
  }
  Barrier();
  if (CountAhead(memory, record, seat, seat.team_size, best) == record.k - 1) {
    NoteCutoff(memory, seat, best);
  }
  Barrier();
  Collect(memory, record, seat, ranked,
          Int2(ToInt(shared_words[NoteOf(seat, 1)]), ToInt(shared_words[NoteOf(seat, 2)])));
  Barrier();

  int entries = seat.extent > 0 ? ToInt(shared_words[NoteOf(seat, 0)]) : 0;
  for (int i = seat.member; i < entries; i += seat.team_size) {
    int2 entry = EntryAt(memory, IndexOfEntry(record, seat, i));
    int place = CountAhead(memory, record, seat, entries, entry);
    if (place < record.k) StoreChosen(memory, record, seat.line, place, entry.y, mass);
  }
}
