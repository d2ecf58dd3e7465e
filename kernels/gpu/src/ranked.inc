// A lane's part of a line, as a selection sees it. With NORMALIZES, the softmax's mass comes from
// the same registers, so no probability is ever written.

STRUCT(Ranked) {
  int ranks[kHeld];  // kNoRank outside the line.
  Mass mass;
};

// With RANKS_CODES, an integer's rank is its distance from the best that its type has, counted down
// from the highest rank. The shift lets one histogram of select_many.inc tell all bytes apart.
FUNCTION int RankOf(Record record, uint bits, float value) {
  if (RANKS_CODES == 0) return SelectionRank(value, record.flip);
  uint best =
      (MaskOf(X_BITS) >> (X_TYPE == kUint8 ? 0 : 1)) ^ (ToUint(record.flip) & MaskOf(X_BITS));
  return ToInt(0x7fffffffu ^ ((bits ^ best) << (X_BITS == 8 ? 21 : 16)));
}

FUNCTION Ranked LoadRanked(Memory memory, Record record, Seat seat, bool weighs) {
  LOAD_QUADS(loaded, memory, record, seat)
  Ranked ranked;
  ranked.mass = NoMass();
  float values[kHeld];
  UNROLL for (int i = 0; i < kHeld; ++i) {
    uint bits = WordOf(loaded[i / 4], i & 3);
    float value = LAYOUT == kTransposed ? AsFloat(bits) : Decode(memory, record.header, bits);
    values[i] = InLine(seat, i) ? value : -kInfinity;
    ranked.mass.peak = Max(ranked.mass.peak, values[i]);
  }
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
    UNROLL for (int k = 0; k < 4; ++k) ranked.ranks[4 * j + k] = kNoRank;
    if (j < QuadsOf(record)) {
      float sum = 0.0f;
      UNROLL for (int k = 0; k < 4; ++k) {
        int i = 4 * j + k;
        if (NORMALIZES == 1 && weighs) {
          sum += MassOf(TermOf(memory, record, values[i], ranked.mass.peak));
        }
        if (InLine(seat, i)) ranked.ranks[i] = RankOf(record, WordOf(loaded[j], k), values[i]);
      }
      ranked.mass.sum += sum;
    }
  }
  return ranked;
}

#define BestOfQuad(ranked, i) \
  max(max(ranked.ranks[i], ranked.ranks[i + 1]), max(ranked.ranks[i + 2], ranked.ranks[i + 3]))

// The lane's best entry. Unless it is to be `exact`, its position is the last of its quad.
FUNCTION int2 BestOf(Seat seat, Ranked ranked, bool exact) {
  int best = kNoRank;
  int own = 3;
  UNROLL for (int i = 0; i < kHeld; i += 4) {
    int rank = BestOfQuad(ranked, i);
    int place = i + 3;
    UNROLL for (int k = 2; k >= 0; --k) place =
        exact && ranked.ranks[i + k] == rank ? i + k : place;
    own = rank > best ? place : own;
    best = max(best, rank);
  }
  return Int2(best, PositionOf(seat, own));
}

// Takes both turns of ReduceTeam.
FUNCTION Mass TeamMass(Memory memory, Record record, Seat seat, Mass own) {
  Mass mass = own;
#if NORMALIZES
  mass.peak = AsFloat(ReduceTeam(memory, seat, 0, kFloatMaximum, AsUint(own.peak)));
  float sum = Rescale(record, own.sum, own.peak, mass.peak);
  mass.sum = AsFloat(ReduceTeam(memory, seat, 1, kFloatSum, AsUint(sum)));
#endif
  return mass;
}

#ifdef kNotes
// The teams of a group interleave their entries, which keeps them in different banks.
FUNCTION int IndexOfEntry(Record record, Seat seat, int entry) {
  return entry * (GROUP_SIZE >> record.team_shift) + seat.team;
}

// A team's first note counts its entries.
FUNCTION int NoteOf(Seat seat, int note) { return kNotes + 3 * seat.team + note; }

// Adds to the team's entries, in no order, those of the lane that are not behind `cutoff`.
FUNCTION void Collect(Memory memory, Record record, Seat seat, Ranked ranked, int2 cutoff) {
  int lowest = max(cutoff.x, kNoRank + 1);
  UNROLL for (int first = 0; first < kHeld; first += 4) {
    if (BestOfQuad(ranked, first) < lowest) continue;
    UNROLL for (int k = 0; k < 4; ++k) {
      int2 entry = Int2(ranked.ranks[first + k], PositionOf(seat, first + k));
      if (entry.x >= lowest && !Precedes(cutoff, entry)) {
        int place = ToInt(AddShared(NoteOf(seat, 0), 1u));
        PutEntry(memory, IndexOfEntry(record, seat, place), entry);
      }
    }
  }
}
#endif
