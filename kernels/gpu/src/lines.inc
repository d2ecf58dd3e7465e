// How softmax and selection spread lines over lanes.
//
// A team of lanes holds a line in registers, or a chunk of a line that is too long for that. A
// group has as many teams as fit. For rows, a team's lanes are neighbours; for COLUMNS, the teams
// are. Either way, neighbouring lanes touch neighbouring memory.

// Where a lane stands.
STRUCT(Seat) {
  int lane;
  int team_size;
  int spacing;  // Between the lanes of a team.
  int member;
  int line;
  int chunk;
  int extent;    // The line's length; 0 for a team that has no line.
  int start;     // The line's first element.
  int position;  // In the line, of the lane's first element.
};

FUNCTION Seat SeatOf(Record record, int group, int lane) {
  Seat seat;
  int teams = GROUP_SIZE >> record.team_shift;
  seat.lane = lane;
  seat.team_size = 1 << record.team_shift;
  seat.spacing = COLUMNS == 1 ? teams : 1;
  seat.member =
      COLUMNS == 1 ? (lane << record.team_shift) / GROUP_SIZE : lane & (seat.team_size - 1);
  seat.chunk = PASS == kWholeLines ? 0 : group % record.chunks;
  int line = (PASS == kWholeLines ? group : group / record.chunks) * teams +
             (COLUMNS == 1 ? lane & (teams - 1) : lane >> record.team_shift);
  seat.extent = line < record.lines ? record.line_length : 0;
  seat.line = min(line, record.lines - 1);
  seat.position = 4 * (seat.chunk * kLineQuads * seat.team_size + seat.member);
#if COLUMNS
  int outer = seat.line / record.inner;
  seat.start = seat.line + outer * (record.line_length - 1) * record.inner;
#else
  // Quads are aligned in memory, so the first may begin before its row.
  seat.start = seat.line * record.line_length;
  seat.position -= seat.start & 3;
#endif
  return seat;
}

FUNCTION bool InLine(Seat seat, int position) { return ToUint(position) < ToUint(seat.extent); }

FUNCTION bool QuadInLine(Seat seat, int position) {
  return position >= 0 && position + 3 < seat.extent;
}

FUNCTION int ElementAt(Record record, Seat seat, int position) {
  return seat.start + (COLUMNS == 1 ? position * record.inner : position);
}

// The bits of the four elements from `position` on. Those outside the line are arbitrary.
FUNCTION uint4 LoadQuad(Memory memory, Record record, Seat seat, int position) {
  int last = record.line_length - 1;
#if COLUMNS
  uint bits[4];
  UNROLL for (int k = 0; k < 4; ++k) {
    bits[k] =
        LoadElementBits(memory, record.header.x + ElementAt(record, seat, min(position + k, last)));
  }
  return Uint4(bits[0], bits[1], bits[2], bits[3]);
#else
  return UnpackQuad(LoadVector(memory, (record.header.x + seat.start + min(position, last)) >> 2));
#endif
}

// In the line, of the lane's element `i`.
FUNCTION int PositionOf(Seat seat, int i) {
  return seat.position + (i & ~3) * seat.team_size + (i & 3);
}

// Declares `loaded`, the bits of the lane's quads. All loads are in flight before the first is
// needed.
#define LOAD_QUADS(loaded, memory, record, seat)                           \
  uint4 loaded[kLineQuads];                                                \
  UNROLL for (int j = 0; j < kLineQuads; ++j) {                            \
    loaded[j] = Splat(0u);                                                 \
    if (GUARDS_LOADS == 0 || j < record.quads)                             \
      loaded[j] = LoadQuad(memory, record, seat, PositionOf(seat, 4 * j)); \
  }

FUNCTION uint Combine(int how, uint a, uint b) {
  if (how == kFloatMaximum) return AsUint(Max(AsFloat(a), AsFloat(b)));
  if (how == kFloatSum) return AsUint(AsFloat(a) + AsFloat(b));
  return ToUint(how == kIntMaximum ? max(ToInt(a), ToInt(b)) : min(ToInt(a + b), kFullSum));
}

// Combines `value` with those of the lanes whose numbers differ from this one's by `step`, and by
// its multiples below `end`. They meet in half `bank` of shared memory.
FUNCTION uint Exchange(Memory memory, int lane, int bank, int step, int end, int how, uint value) {
  int base = kTableWords + bank * GROUP_SIZE;
  shared_words[base + lane] = value;
  Barrier();
  for (int offset = step; offset < end; offset += step) {
    value = Combine(how, value, shared_words[base + (lane ^ offset)]);
  }
  return value;
}

// The team's values combined, for each of its lanes. Calls alternate between `turn` 0 and 1, so
// that one barrier for each exchange is enough.
FUNCTION uint ReduceTeam(Memory memory, Seat seat, int turn, int how, uint value) {
  int end = seat.team_size * seat.spacing;
#ifdef SHUFFLE_LANES
  UNROLL for (int offset = 1; offset < SHUFFLE_LANES; offset *= 2) {
    uint other = ShuffleXor(value, offset);
    if (offset >= seat.spacing && offset < end) value = Combine(how, value, other);
  }
  int step = max(seat.spacing, SHUFFLE_LANES);
  if (step >= end && kTableWords == 0) return value;  // A table needs the barrier all the same.
  return Exchange(memory, seat.lane, turn, step, end, how, value);
#else
  int step = 16 * seat.spacing;
  value = Exchange(memory, seat.lane, 0, seat.spacing, min(step, end), how, value);
  return Exchange(memory, seat.lane, 1, step, end, how, value);
#endif
}
