// Softmax along any axis, over the arithmetic of softmax_float.inc or softmax_fixed.inc.
//
// A line that a team can hold is read once and written once. A longer one takes a launch for its
// chunks' sums and one for the results; PASS says which this is. A float sum can be made against
// the chunk's own maximum and rescaled. A fixed-point one cannot, so a launch for the maxima goes
// first. Each chunk adds up its line's chunks for itself, unless they are so many that this takes
// a launch of its own.

FUNCTION Number ReduceNumbers(Memory memory, Seat seat, bool add, Number value) {
  return NumberFromBits(
      ReduceTeam(memory, seat, add ? 1 : 0, add ? kSum : kMaximum, NumberToBits(value)));
}

// A chunk's slot in scratch has its maximum in word 0 and its sum in word 1. The line's totals
// follow.
FUNCTION int SlotOf(Record record, Seat seat, int chunk) {
  return record.header.scratch + seat.line * (record.chunks + 1) + chunk;
}

// The lane's share of what earlier launches left for the line: its maximum, or its sum against
// `peak`.
FUNCTION Number GatherChunks(Memory memory, Record record, Seat seat, bool add, Number peak) {
  uint value = NumberToBits(add ? kZero : kAbsent);
  int first = record.totalled * record.chunks;
  for (int chunk = first + seat.member; chunk < record.chunks + record.totalled;
       chunk += seat.team_size) {
    int slot = SlotOf(record, seat, chunk);
    Number part = NumberFromBits(ToUint(ScratchWord(slot, 0)));
    if (add) part = Rescale(record, NumberFromBits(ToUint(ScratchWord(slot, 1))), part, peak);
    value = Combine(add ? kSum : kMaximum, value, NumberToBits(part));
  }
  return NumberFromBits(value);
}

#if PASS == kLineTotals
FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  Number peak =
      ReduceNumbers(memory, seat, false, GatherChunks(memory, record, seat, false, kZero));
  Number sum = ReduceNumbers(memory, seat, true, GatherChunks(memory, record, seat, true, peak));
  if (seat.member > 0 || seat.extent == 0) return;
  scratch_slots[SlotOf(record, seat, record.chunks)] =
      Int4(ToInt(NumberToBits(peak)), ToInt(NumberToBits(sum)), 0, 0);
}
#else
FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  bool reports = seat.member == 0 && seat.extent > 0;

#if LAYOUT == kShortRows
  StageRows(memory, record, group, lane);
#endif
  LOAD_QUADS(loaded, memory, record, seat)
  for (int i = lane; i < kTableWords; i += GROUP_SIZE) {
    shared_words[kTableWords - 1 - i] = i < 256 ? InputWord(memory, record.header.table + i) : 0u;
  }
  // A lane also reads past its short row, where another is about to write.
  if (kTableWords > 0 || LAYOUT == kShortRows) Barrier();

  Number held[kHeld];
  Number peak = kLowestPeak;
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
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
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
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
  UNROLL for (int j = 0; j < LANE_QUADS; ++j) {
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
#endif
