// resize and argmax over channels in one. If there are few bands, a team of lanes shares the
// channels of each.

// NaN is the largest.
FUNCTION bool Outranks(float a, float b) { return !IsNan(b) && (IsNan(a) || a > b); }

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int team_size = 1 << record.team_shift;
  int teams = GROUP_SIZE >> record.team_shift;
  int team = lane & (teams - 1);
  int member = (lane << record.team_shift) / GROUP_SIZE;
  Band band = BandAt(memory, record, group * teams + team);

  float peaks[kBandRows];
  int best[kBandRows];
  UNROLL for (int i = 0; i < kBandRows; ++i) {
    peaks[i] = -kInfinity;
    best[i] = member;
  }
  for (int channel = member; channel < record.channels; channel += team_size) {
    Pixels pixels = Interpolate(memory, record, band, channel);
    UNROLL for (int i = 0; i < kBandRows; ++i) {
      bool wins = Outranks(pixels.values[i], peaks[i]);
      best[i] = wins ? channel : best[i];
      peaks[i] = wins ? pixels.values[i] : peaks[i];
    }
  }

  UNROLL for (int i = 0; i < kBandRows; ++i) {
    PutEntry(memory, i * GROUP_SIZE + lane, Int2(SelectionRank(peaks[i], 0), best[i]));
  }
  Barrier();
  for (int i = member; i < band.rows; i += team_size) {
    int2 winner = kNoEntry;
    for (int rival = team; rival < GROUP_SIZE; rival += teams) {
      int2 entry = EntryAt(memory, i * GROUP_SIZE + rival);
      if (Precedes(entry, winner)) winner = entry;
    }
    StoreIndex(memory, record.header, band.pixel + i * record.pooled_w, winner.y);
  }
}
