// The best of each line, which a team goes through in trips. Lines that are too few to keep the
// device busy take a launch for the best of each chunk, and one for the best of those.

#define kUnsure (-1)
#define TripsOf(record) (FILL == kFull ? record.trips : 1)

// The lane's largest element, by comparing floats quad by quad, which takes a fraction of what
// ranks do. Floats may mislead beside NaN and around zero; there it gives the position kUnsure.
FUNCTION int2 Skim(Memory memory, Record record, Seat seat) {
  float peak = -kInfinity;
  float bulk = 0.0f;
  int best_quad = 0;
  for (int trip = 0; trip < TripsOf(record); ++trip) {
    Seat here = OnTrip(record, seat, trip);
    LOAD_QUADS(loaded, memory, record, here)
    UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
      if (j < QuadsOf(record)) {
        float quad_peak;
        UNROLL for (int k = 0; k < 4; ++k) {
          // Past its end, a column repeats its last element. A lane that this misleads had lost.
          float value = Decode(memory, record.header, WordOf(loaded[j], k));
          if (LAYOUT != kColumns && !InLine(here, 4 * j + k)) value = -kInfinity;
          quad_peak = k == 0 ? value : Max(quad_peak, value);
          bulk += value;
        }
        best_quad = quad_peak > peak ? trip * QuadsOf(record) + j : best_quad;
        peak = Max(peak, quad_peak);
      }
    }
  }
  if (IsNan(bulk) || Abs(peak) < kSmallestNormal) return Int2(kNoRank, kUnsure);

  Seat there = MovedTo(record, seat, PositionOf(seat, 4 * best_quad));
  uint4 bits = LoadQuad(memory, record, there, 0);
  int2 best = kNoEntry;
  UNROLL for (int k = 0; k < 4; ++k) {
    int rank = SelectionRank(Decode(memory, record.header, WordOf(bits, k)), 0);
    bool in_line = there.position + k >= 0 && k < there.held;
    if (in_line && rank > best.x) best = Int2(rank, there.position + k);
  }
  return best;
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  int slots = record.header.scratch + seat.line * record.chunks;
  int2 best = kNoEntry;
  Mass mass = NoMass();
#if PASS == kLineTotals
  for (int chunk = seat.member; chunk < record.chunks; chunk += seat.team_size) {
    int4 slot = scratch_slots[slots + chunk];
    if (slot.x > best.x) best = slot.xy;
    mass = Join(mass, MassInSlot(slot), record.beta);
  }
#else
  // For short columns, loading the best quad again costs more than skimming saves.
  bool skims = NORMALIZES == 0 && record.flip == 0 && (LAYOUT == kRows || FILL == kFull);
  if (skims) best = Skim(memory, record, seat);
  int trips = skims && best.y != kUnsure ? 0 : TripsOf(record);
  for (int trip = 0; trip < trips; ++trip) {
    Seat here = OnTrip(record, seat, trip);
    Ranked ranked = LoadRanked(memory, record, here, true);
    int2 own = BestOf(here, ranked, true);
    if (own.x > best.x) best = own;
    mass = trip == 0 ? ranked.mass : Join(mass, ranked.mass, record.beta);
  }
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
