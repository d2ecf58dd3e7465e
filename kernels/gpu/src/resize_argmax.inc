// resize and argmax over channels in one. If there are few bands, a team of lanes shares the
// channels of each.

// The lane's best entry for pixel `i` of its band.
FUNCTION void Report(Memory memory, Record record, Band band, int lane, int i, int2 entry) {
  if (record.team_shift > 0) {
    PutEntry(memory, i * GROUP_SIZE + lane, entry);
  } else if (i < band.rows) {
    StoreIndex(memory, record.header, band.pixel + i * record.pooled_w, entry.y);
  }
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int team_size = 1 << record.team_shift;
  int teams = GROUP_SIZE >> record.team_shift;
  int team = lane & (teams - 1);
  int member = (lane << record.team_shift) / GROUP_SIZE;
  Band band = BandAt(memory, record, group * teams + team);

  float peaks[BAND_ROWS];
  int best[BAND_ROWS];
  UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
    peaks[i] = -kInfinity;
    best[i] = member;
  }
  float bulk = 0.0f;
  for (int channel = member; BAND_ROWS > 1 && channel < record.channels; channel += team_size) {
    Pixels pixels = Interpolate(memory, record, band, channel);
    bulk += pixels.bulk;
    UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
      best[i] = pixels.values[i] > peaks[i] ? channel : best[i];
      peaks[i] = Max(peaks[i], pixels.values[i]);
    }
  }

  if (Trusts(bulk)) {
    UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
      Report(memory, record, band, lane, i, Int2(SelectionRank(peaks[i], 0), best[i]));
    }
  } else {
    for (int i = 0; i < min(band.rows, BAND_ROWS); ++i) {
      int2 entry = kNoEntry;
      for (int channel = member; channel < record.channels; channel += team_size) {
        int rank = SelectionRank(SinglePixel(memory, record, band, channel, i), 0);
        if (rank > entry.x) entry = Int2(rank, channel);
      }
      Report(memory, record, band, lane, i, entry);
    }
  }
  Barrier();
  for (int i = member; team_size > 1 && i < band.rows; i += team_size) {
    int2 winner = kNoEntry;
    for (int rival = team; rival < GROUP_SIZE; rival += teams) {
      int2 entry = EntryAt(memory, i * GROUP_SIZE + rival);
      if (Precedes(entry, winner)) winner = entry;
    }
    StoreIndex(memory, record.header, band.pixel + i * record.pooled_w, winner.y);
  }
}
