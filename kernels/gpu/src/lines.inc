// How softmax and selection spread lines over lanes.
//
// A team of lanes holds a line in registers, LANE_QUADS or fewer to a lane, or a chunk of a line
// that is too long for that. A group has as many teams as fit. Neighbouring lanes always touch
// neighbouring memory: for kRows a team's lanes are neighbours, and for kColumns the teams are.
// kShortRows would straddle too many quads, so a group's rows cross shared memory together.

#ifndef kOwnWords  // Shared memory that the kernel declared for itself, ahead of kLineWords.
#define kOwnWords 0
SHARED_WORDS(kLineWords);
#endif

#define kHeld (4 * LANE_QUADS)

#define QuadsOf(record) (FILL == kLoose ? record.quads : LANE_QUADS)

// Where a lane stands.
STRUCT(Seat) {
  int lane;
  int team;
  int team_size;
  int spacing;  // Between the lanes of a team.
  int member;
  int line;
  int chunk;
  int extent;    // The line's length; 0 for a team that has no line.
  int start;     // The line's first element or slot; for kShortRows, counted from the group's.
  int position;  // In the line, of the lane's first element.
  int held;      // How many of the lane's elements come before the line's end.
};

FUNCTION Seat MovedTo(Record record, Seat seat, int position) {
  int left = max(seat.extent - position, 0);
  int whole_quads = left >> (2 + record.team_shift);
  seat.position = position;
  seat.held = min(4 * whole_quads + min(left & (4 * seat.team_size - 1), 4), 4 * QuadsOf(record));
  return seat;
}

// The same lane, some trips further along its line.
FUNCTION Seat OnTrip(Record record, Seat seat, int trip) {
  return MovedTo(record, seat, seat.position + trip * 4 * QuadsOf(record) * seat.team_size);
}

// For kTransposed: the first slot of a line.
FUNCTION int RowInScratch(Record record, int line) {
  return record.header.scratch + record.rows + line * record.row_slots;
}

FUNCTION Seat SeatOf(Record record, int group, int lane) {
  Seat seat;
  int teams = GROUP_SIZE >> record.team_shift;
  bool columns = LAYOUT == kColumns;
  seat.lane = lane;
  seat.team = columns ? lane & (teams - 1) : lane >> record.team_shift;
  seat.team_size = 1 << record.team_shift;
  seat.spacing = columns ? teams : 1;
  seat.member = columns ? (lane << record.team_shift) / GROUP_SIZE : lane & (seat.team_size - 1);
  bool whole = PASS == kWholeLines || PASS == kLineTotals;
  seat.chunk = whole ? 0 : group % record.chunks;
  int line = (whole ? group : group / record.chunks) * teams + seat.team;
  seat.extent = line < record.lines ? record.line_length : 0;
  seat.line = min(line, record.lines - 1);
  int position = 4 * (seat.chunk * record.trips * QuadsOf(record) * seat.team_size + seat.member);
#if LAYOUT == kColumns
  seat.start = seat.line + seat.line / record.inner * (record.line_length - 1) * record.inner;
#elif LAYOUT == kTransposed
  seat.start = RowInScratch(record, seat.line);
#elif LAYOUT == kShortRows
  seat.start = seat.team * record.line_length;
#else
  // Quads are aligned in memory, so the first may begin before its row.
  seat.start = seat.line * record.line_length;
  position -= seat.start & 3;
#endif
  return MovedTo(record, seat, position);
}

// In the line, of the lane's element `i`.
FUNCTION int PositionOf(Seat seat, int i) {
  return seat.position + (i & ~3) * seat.team_size + (i & 3);
}

// A team that has no line may take the last one's elements for its own.
FUNCTION bool InLine(Seat seat, int i) {
  bool begun = LAYOUT != kRows || i >= 3 || seat.position + i >= 0;
  return begun && ((FILL == kTight && i < kHeld - 4) || i < seat.held);
}

FUNCTION int ElementAt(Record record, Seat seat, int position) {
  return seat.start + (LAYOUT == kColumns ? position * record.inner : position);
}

// Where shared memory has an element of the group's short rows. The gaps keep rows whose length is
// a power of two out of each other's banks.
FUNCTION int StagedWord(int element) {
  return kOwnWords + 2 * GROUP_SIZE + element + (element >> 5);
}

// For kRows: the vector that is the lane's quad `j`, in a tensor that starts at element `tensor`.
FUNCTION int VectorOf(Seat seat, int tensor, int j) {
  return ((tensor + seat.start + seat.position) >> 2) + j * seat.team_size;
}

// The bits of the lane's quad `j`. Those outside the line are arbitrary.
FUNCTION uint4 LoadQuad(Memory memory, Record record, Seat seat, int j) {
  int last = record.line_length - 1;
#if LAYOUT == kRows
  int last_vector = (record.header.x + seat.start + last) >> 2;
  return UnpackQuad(LoadVector(memory, min(VectorOf(seat, record.header.x, j), last_vector)));
#elif LAYOUT == kTransposed
  int4 slot = scratch_slots[seat.start + (min(PositionOf(seat, 4 * j), last) >> 2)];
  return Uint4(ToUint(slot.x), ToUint(slot.y), ToUint(slot.z), ToUint(slot.w));
#else
  int position = PositionOf(seat, 4 * j);
  uint bits[4];
  UNROLL for (int k = 0; k < 4; ++k) {
#if LAYOUT == kColumns
    bits[k] =
        LoadElementBits(memory, record.header.x + ElementAt(record, seat, min(position + k, last)));
#else
    bits[k] = shared_words[StagedWord(seat.start + position + k)];
#endif
  }
  return Uint4(bits[0], bits[1], bits[2], bits[3]);
#endif
}

// Declares `loaded`, the bits of the lane's quads. All loads are in flight before the first is
// needed.
#define LOAD_QUADS(loaded, memory, record, seat)                                                 \
  uint4 loaded[LANE_QUADS];                                                                      \
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {                                                  \
    loaded[j] = Splat(0u);                                                                       \
    if (GUARDS_LOADS == 0 || j < QuadsOf(record)) loaded[j] = LoadQuad(memory, record, seat, j); \
  }

// Stores the lane's quad `j`.
FUNCTION void StoreQuad(Memory memory, Record record, Seat seat, int j, uint4 bits) {
  int position = PositionOf(seat, 4 * j);
  if (LAYOUT == kRows && InLine(seat, 4 * j) && InLine(seat, 4 * j + 3)) {
    StoreVector(memory, VectorOf(seat, record.header.y, j), PackQuad(bits));
    return;
  }
  UNROLL for (int k = 0; k < 4; ++k) {
    int element = ElementAt(record, seat, position + k);
    if (!InLine(seat, 4 * j + k)) continue;
#if LAYOUT == kShortRows
    shared_words[StagedWord(element)] = WordOf(bits, k);
#else
    StoreElementBits(memory, record.header.y + element, WordOf(bits, k));
#endif
  }
}

FUNCTION uint Combine(int how, uint a, uint b) {
  if (how == kFloatMaximum) return AsUint(Max(AsFloat(a), AsFloat(b)));
  if (how == kFloatSum) return AsUint(AsFloat(a) + AsFloat(b));
  return ToUint(how == kIntMaximum ? max(ToInt(a), ToInt(b)) : min(ToInt(a + b), kFullSum));
}

// Where `lane` leaves its value for the others, in one of two banks.
FUNCTION int MeetingWord(int bank, int lane) { return kOwnWords + bank * GROUP_SIZE + lane; }

FUNCTION void Publish(Memory memory, int lane, int bank, uint value) {
  shared_words[MeetingWord(bank, lane)] = value;
  Barrier();
}

// Combines `value` with those of the lanes whose numbers differ from this one's by `step`, and by
// its multiples below `end`. All of them add in one order, and so get the same bits.
FUNCTION uint Exchange(Memory memory, int lane, int bank, int step, int end, int how, uint value) {
  Publish(memory, lane, bank, value);
  int first = lane & ~max(end - step, 0);
  value = shared_words[MeetingWord(bank, first)];
  for (int offset = step; offset < end; offset += step) {
    value = Combine(how, value, shared_words[MeetingWord(bank, first + offset)]);
  }
  return value;
}

#ifdef SHUFFLE_LANES
// The same among lanes that can shuffle, for a `step` and an `end` that are powers of two.
FUNCTION uint Butterfly(int step, int end, int how, uint value) {
  UNROLL for (int offset = 1; offset < SHUFFLE_LANES; offset *= 2) {
    uint other = ShuffleXor(value, offset);
    if (offset >= step && offset < end) value = Combine(how, value, other);
  }
  return value;
}
#endif

// The team's values combined, for each of its lanes. Calls alternate between `turn` 0 and 1, so
// that one barrier for each exchange is enough.
FUNCTION uint ReduceTeam(Memory memory, Seat seat, int turn, int how, uint value) {
  int end = seat.team_size * seat.spacing;
#ifdef SHUFFLE_LANES
  if (seat.team_size == 1) return value;
  value = Butterfly(seat.spacing, end, how, value);
  int step = max(seat.spacing, SHUFFLE_LANES);
  if (step >= end) return value;
  if (LAYOUT == kColumns) return Exchange(memory, seat.lane, turn, step, end, how, value);
  // Each lane fetches the result of one of the team's warps.
  int warps = end / SHUFFLE_LANES;
  Publish(memory, seat.lane, turn, value);
  int source = seat.lane ^ ((seat.lane & (warps - 1)) * SHUFFLE_LANES);
  return Butterfly(1, warps, how, shared_words[MeetingWord(turn, source)]);
#else
  int step = 16 * seat.spacing;
  value = Exchange(memory, seat.lane, 0, seat.spacing, min(step, end), how, value);
  return Exchange(memory, seat.lane, 1, step, end, how, value);
#endif
}
