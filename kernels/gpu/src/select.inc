// The k best of each line or chunk, in k rounds: a team finds the best rank that its lanes hold,
// and the first position that has it. A whole line's results go to y; a chunk's go to scratch, as a
// run of entries for merge.inc. With NORMALIZES, the softmax's peak and sum come from the same
// registers, and no probability is written.

#define kHeld (4 * kLineQuads)

FUNCTION int TeamMaximum(Memory memory, Seat seat, int turn, int value) {
  return ToInt(ReduceTeam(memory, seat, turn, kIntMaximum, ToUint(value)));
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  LOAD_QUADS(loaded, memory, record, seat)

  float values[kHeld];
  float peak = kLowestPeak;
  UNROLL for (int i = 0; i < kHeld; ++i) {
    float value = Decode(memory, record.header, WordOf(loaded[i / 4], i & 3));
    values[i] = InLine(seat, PositionOf(seat, i)) ? value : -kInfinity;
    peak = Max(peak, values[i]);
  }

  float sum = 0.0f;
#if NORMALIZES
  peak = AsFloat(ReduceTeam(memory, seat, 0, kFloatMaximum, AsUint(peak)));
  UNROLL for (int j = 0; j < kLineQuads; ++j) {
    float mass = 0.0f;
    UNROLL for (int k = 0; k < 4; ++k) {
      mass += MassOf(TermOf(memory, record, values[4 * j + k], peak));
    }
    sum += mass;
  }
  sum = AsFloat(ReduceTeam(memory, seat, 1, kFloatSum, AsUint(sum)));
#endif

  int ranks[kHeld];
  UNROLL for (int i = 0; i < kHeld; ++i) {
    ranks[i] = InLine(seat, PositionOf(seat, i)) ? SelectionRank(values[i], record.flip) : kNoRank;
  }

  // The lanes take turns to remember a round's result, and store side by side.
  int4 entry = Int4(kNoRank, 0, PackFloat(peak), PackFloat(sum));
  int best = kNoRank;
  int own = -1;
  bool stale = true;
  for (int place = 0; place < record.k; ++place) {
    if (stale) {  // After the first round, only for the lane whose element was taken.
      best = kNoRank;
      UNROLL for (int i = 0; i < kHeld; ++i) {
        ranks[i] = i == own ? kNoRank : ranks[i];
        best = max(best, ranks[i]);
      }
      UNROLL for (int i = kHeld - 1; i >= 0; --i) own = ranks[i] == best ? i : own;
    }
    int top = TeamMaximum(memory, seat, 0, best);
    int position = PositionOf(seat, own);
    int first = -TeamMaximum(memory, seat, 1, best == top ? -position : kNoRank);
    stale = position == first;

    int turn = place & (seat.team_size - 1);
    entry.x = turn == seat.member ? top : entry.x;
    entry.y = turn == seat.member ? first : entry.y;
    bool flush = turn == seat.team_size - 1 || place == record.k - 1;
    if (flush && seat.member <= turn && seat.extent > 0) {
      int own_place = place - turn + seat.member;
      if (record.chunks == 1) {
        StoreChosen(memory, record, seat.line, own_place, entry.y, peak, sum);
      } else {
        int run = seat.line * record.chunks + seat.chunk;
        scratch_slots[record.header.scratch + run * record.k + own_place] = entry;
      }
    }
  }
}
