// Softmax along any axis, over the arithmetic of softmax_float.inc or softmax_fixed.inc.
//
// A team of lanes holds a line in registers, so each element is read once and written once. A group
// has as many teams as fit. For rows, a team's lanes are neighbours; for COLUMNS, the teams are.
// Either way, neighbouring lanes touch neighbouring memory.
//
// A line that is too long for one team is cut into chunks, and takes three launches: one for the
// chunks' maxima, one for their sums, and one for the results. PASS says which this is.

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
  seat.position = 4 * (seat.chunk * kSoftmaxQuads * seat.team_size + seat.member);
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

FUNCTION void StoreQuad(Memory memory, Record record, Seat seat, int position, uint4 bits) {
  if (COLUMNS == 0 && QuadInLine(seat, position)) {
    StoreVector(memory, (record.header.y + seat.start + position) >> 2, PackQuad(bits));
    return;
  }
  UNROLL for (int k = 0; k < 4; ++k) {
    if (InLine(seat, position + k)) {
      StoreElementBits(memory, record.header.y + ElementAt(record, seat, position + k),
                       WordOf(bits, k));
    }
  }
}

FUNCTION Number Combine(bool add, Number a, Number b) { return add ? Plus(a, b) : Greater(a, b); }

// Combines `value` with those of the lanes whose numbers differ from this one's by `step`, and by
// its multiples below `end`. They meet in half `bank` of shared memory. Calls alternate between the
// halves, so that one barrier each is enough.
FUNCTION Number Exchange(Memory memory, int lane, int bank, int step, int end, bool add,
                         Number value) {
  int base = kTableWords + bank * GROUP_SIZE;
  shared_words[base + lane] = NumberToBits(value);
  Barrier();
  for (int offset = step; offset < end; offset += step) {
    value = Combine(add, value, NumberFromBits(shared_words[base + (lane ^ offset)]));
  }
  return value;
}

// The team's sum or maximum, for each of its lanes.
FUNCTION Number ReduceTeam(Memory memory, Seat seat, bool add, Number value) {
  int end = seat.team_size * seat.spacing;
#ifdef SHUFFLE_LANES
  UNROLL for (int offset = 1; offset < SHUFFLE_LANES; offset *= 2) {
    Number other = NumberFromBits(ShuffleXor(NumberToBits(value), offset));
    if (offset >= seat.spacing && offset < end) value = Combine(add, value, other);
  }
  int step = max(seat.spacing, SHUFFLE_LANES);
  if (step >= end && kTableWords == 0) return value;  // A table needs the barrier all the same.
  return Exchange(memory, seat.lane, add ? 1 : 0, step, end, add, value);
#else
  int step = 16 * seat.spacing;
  value = Exchange(memory, seat.lane, 0, seat.spacing, min(step, end), add, value);
  return Exchange(memory, seat.lane, 1, step, end, add, value);
#endif
}

// A chunk's slot in scratch has its maximum in .x and its sum in .y.
FUNCTION int SlotOf(Record record, Seat seat, int chunk) {
  return record.header.scratch + seat.line * record.chunks + chunk;
}

// The lane's share of what an earlier launch left for the line.
FUNCTION Number GatherChunks(Memory memory, Record record, Seat seat, bool add) {
  Number value = add ? kZero : kAbsent;
  for (int chunk = seat.member; chunk < record.chunks; chunk += seat.team_size) {
    int slot = SlotOf(record, seat, chunk);
    value = Combine(add, value,
                    NumberFromBits(ToUint(add ? scratch_slots[slot].y : scratch_slots[slot].x)));
  }
  return value;
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  int stride = 4 * seat.team_size;
  bool reports = seat.member == 0 && seat.extent > 0;

  // All loads are in flight before the first is needed.
  uint4 loaded[kSoftmaxQuads];
  UNROLL for (int j = 0; j < kSoftmaxQuads; ++j) {
    loaded[j] = Splat(0u);
    if (j < record.quads) loaded[j] = LoadQuad(memory, record, seat, seat.position + j * stride);
  }
  for (int i = lane; i < kTableWords; i += GROUP_SIZE) {
    shared_words[i] = i < 256 ? InputWord(memory, record.header.table + i) : 0u;
  }

  Number held[4 * kSoftmaxQuads];
  Number peak = kAbsent;
  UNROLL for (int j = 0; j < kSoftmaxQuads; ++j) {
    UNROLL for (int k = 0; k < 4; ++k) {
      bool present = InLine(seat, seat.position + j * stride + k);
      held[4 * j + k] = present ? ValueOf(record.header, WordOf(loaded[j], k)) : kAbsent;
      peak = Greater(peak, held[4 * j + k]);
    }
  }
  if (PASS == kChunkSums || PASS == kChunkResults) peak = GatherChunks(memory, record, seat, false);
  peak = ReduceTeam(memory, seat, false, peak);
#if PASS == kChunkPeaks
  if (reports) scratch_slots[SlotOf(record, seat, seat.chunk)].x = ToInt(NumberToBits(peak));
#else

  Number sum = kZero;
  UNROLL for (int j = 0; j < kSoftmaxQuads; ++j) {
    if (j < record.quads) {
      Number mass = kZero;
      UNROLL for (int k = 0; k < 4; ++k) {
        held[4 * j + k] = TermOf(memory, record, held[4 * j + k], peak);
        mass += MassOf(held[4 * j + k]);
      }
      sum += mass;
    }
  }
  if (PASS == kChunkResults) sum = GatherChunks(memory, record, seat, true);
  sum = ReduceTeam(memory, seat, true, sum);
#if PASS == kChunkSums
  if (reports) scratch_slots[SlotOf(record, seat, seat.chunk)].y = ToInt(NumberToBits(sum));
#else

  Normalizer normalizer = NormalizerOf(sum);
  UNROLL for (int j = 0; j < kSoftmaxQuads; ++j) {
    if (j < record.quads) {
      uint bits[4];
      UNROLL for (int k = 0; k < 4; ++k) {
        bits[k] = ResultOf(record.header, held[4 * j + k], normalizer);
      }
      StoreQuad(memory, record, seat, seat.position + j * stride,
                Uint4(bits[0], bits[1], bits[2], bits[3]));
    }
  }
#endif
#endif
}
