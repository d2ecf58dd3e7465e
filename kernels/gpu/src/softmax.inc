// Softmax along any axis, over the arithmetic of softmax_float.inc or softmax_fixed.inc.
//
// A line that a team can hold is read once and written once. A longer one takes a launch for its
// chunks' sums and one for the results; PASS says which this is. A float sum can be made against
// the chunk's own maximum and rescaled. A fixed-point one cannot, so a launch for the maxima goes
// first.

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

#if LAYOUT == kShortRows
// The quads that hold a group's rows, as the first and their number. A group has a multiple of four
// rows, so they start on a quad.
FUNCTION int2 QuadsOfGroup(Record record, int group) {
  int teams = GROUP_SIZE >> record.team_shift;
  int rows = min(teams, record.lines - group * teams);
  return Int2(group * (teams >> 2) * record.line_length, (rows * record.line_length + 3) >> 2);
}

FUNCTION void StageRows(Memory memory, Record record, int group, int lane) {
  int2 quads = QuadsOfGroup(record, group);
  int first = (record.header.x >> 2) + quads.x;
  uint4 loaded[LINE_QUADS];
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    loaded[j] = LoadVector(memory, first + min(lane + j * GROUP_SIZE, quads.y - 1));
  }
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    int word = StagedWord(4 * lane) + j * (4 * GROUP_SIZE + GROUP_SIZE / 8);
    UNROLL for (int k = 0; k < 4; ++k) shared_words[word + k] = FieldOf(loaded[j], k, X_BITS);
  }
  Barrier();
}

FUNCTION void StoreStagedRows(Memory memory, Record record, int group, int lane) {
  int2 quads = QuadsOfGroup(record, group);
  Barrier();
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    int word = StagedWord(4 * lane) + j * (4 * GROUP_SIZE + GROUP_SIZE / 8);
    if (lane + j * GROUP_SIZE < quads.y) {
      StoreVector(memory, (record.header.y >> 2) + quads.x + lane + j * GROUP_SIZE,
                  PackQuad(Uint4(shared_words[word], shared_words[word + 1], shared_words[word + 2],
                                 shared_words[word + 3])));
    }
  }
}
#endif

FUNCTION Number ReduceNumbers(Memory memory, Seat seat, bool add, Number value) {
  return NumberFromBits(
      ReduceTeam(memory, seat, add ? 1 : 0, add ? kSum : kMaximum, NumberToBits(value)));
}

// A chunk's slot in scratch has its maximum in word 0 and its sum in word 1.
FUNCTION int SlotOf(Record record, Seat seat, int chunk) {
  return record.header.scratch + seat.line * record.chunks + chunk;
}

// The lane's share of what earlier launches left for the line: its maximum, or its sum against
// `peak`.
FUNCTION Number GatherChunks(Memory memory, Record record, Seat seat, bool add, Number peak) {
  uint value = NumberToBits(add ? kZero : kAbsent);
  for (int chunk = seat.member; chunk < record.chunks; chunk += seat.team_size) {
    int slot = SlotOf(record, seat, chunk);
    Number part = NumberFromBits(ToUint(ScratchWord(slot, 0)));
    if (add) part = Rescale(record, NumberFromBits(ToUint(ScratchWord(slot, 1))), part, peak);
    value = Combine(add ? kSum : kMaximum, value, NumberToBits(part));
  }
  return NumberFromBits(value);
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  bool reports = seat.member == 0 && seat.extent > 0;

#if LAYOUT == kShortRows
  StageRows(memory, record, group, lane);
#endif
  LOAD_QUADS(loaded, memory, record, seat)
  for (int i = lane; i < kTableWords; i += GROUP_SIZE) {
    shared_words[i] = i < 256 ? InputWord(memory, record.header.table + i) : 0u;
  }
  // A lane also reads past its short row, where another is about to write.
  if (kTableWords > 0 || LAYOUT == kShortRows) Barrier();

  Number held[kHeld];
  Number peak = kLowestPeak;
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    if (GUARDS_LOADS == 1 || j < QuadsOf(record)) {
      UNROLL for (int k = 0; k < 4; ++k) {
        bool present = InLine(seat, 4 * j + k);
        held[4 * j + k] = present ? ValueOf(memory, record.header, WordOf(loaded[j], k)) : kAbsent;
        peak = Greater(peak, held[4 * j + k]);
      }
    }
  }
  if (PASS == kChunkResults || (PASS == kChunkSums && RESCALES == 0)) {
    peak = GatherChunks(memory, record, seat, false, peak);
  }
  peak = ReduceNumbers(memory, seat, false, peak);
  if (reports && PASS == (RESCALES == 1 ? kChunkSums : kChunkPeaks)) {
    ScratchWord(SlotOf(record, seat, seat.chunk), 0) = ToInt(NumberToBits(peak));
  }
#if PASS != kChunkPeaks

  Number sum = kZero;
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    if (j < QuadsOf(record)) {
      Number mass = kZero;
      UNROLL for (int k = 0; k < 4; ++k) {
        held[4 * j + k] = TermOf(memory, record, held[4 * j + k], peak);
        mass += MassOf(held[4 * j + k]);
      }
      sum += mass;
    }
  }
  if (PASS == kChunkResults) sum = GatherChunks(memory, record, seat, true, peak);
  sum = ReduceNumbers(memory, seat, true, sum);
#if PASS == kChunkSums
  if (reports) ScratchWord(SlotOf(record, seat, seat.chunk), 1) = ToInt(NumberToBits(sum));
#else

  if (LAYOUT != kShortRows && seat.extent == 0) return;
  Normalizer normalizer = NormalizerOf(sum);
  UNROLL for (int j = 0; j < LINE_QUADS; ++j) {
    if (j < QuadsOf(record)) {
      uint bits[4];
      UNROLL for (int k = 0; k < 4; ++k) {
        bits[k] = ResultOf(memory, record.header, held[4 * j + k], normalizer);
      }
      StoreQuad(memory, record, seat, j, Uint4(bits[0], bits[1], bits[2], bits[3]));
    }
  }
#if LAYOUT == kShortRows
  StoreStagedRows(memory, record, group, lane);
#endif
#endif
#endif
}
