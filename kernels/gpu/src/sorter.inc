// Entries in shared memory, and a sort of them. Behind them are three notes for each team.

#define kNotes (2 * kSorterEntries)
#define kOwnWords (kNotes + 3 * kSmallGroup)

SHARED_WORDS(kOwnWords + kLineWords);

FUNCTION int2 EntryAt(Memory memory, int index) {
  return Int2(ToInt(shared_words[2 * index]), ToInt(shared_words[2 * index + 1]));
}

FUNCTION void PutEntry(Memory memory, int index, int2 entry) {
  shared_words[2 * index] = ToUint(entry.x);
  shared_words[2 * index + 1] = ToUint(entry.y);
}

// Where the sort keeps entry `index`. It moves entries within blocks of 16, so that neighbouring
// lanes reach different banks at every gap. It distributes over exclusive or.
FUNCTION int Scattered(int index) { return index ^ (5 * ((index >> 4) & 3)); }

FUNCTION int2 SortedEntry(Memory memory, int place) { return EntryAt(memory, Scattered(place)); }

// The better of two entries in .xy, and the other in .zw.
FUNCTION int4 InOrder(int2 a, int2 b) {
  bool swaps = Precedes(b, a);
  return Int4(swaps ? b.x : a.x, swaps ? b.y : a.y, swaps ? a.x : b.x, swaps ? a.y : b.y);
}

// A bitonic sort of the first `count` entries, best first, by the whole group. Worse entries pad
// them to a power of two; those never move, so no lane takes only them. A lane takes four entries
// through two steps at a time. Where one step is left, the one before it is repeated.
FUNCTION void SortEntries(Memory memory, int lane, int count) {
  int padded = 1 << (32 - LeadingZeros(max(count, 16) - 1));
  for (int i = count + lane; i < padded; i += GROUP_SIZE) PutEntry(memory, i, kNoEntry);
  int end = (count + 15) & ~15;
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap > 0; gap >>= 2) {
      int near_gap = max(gap >> 1, 1);
      bool mirrors = gap == run && run > 1;  // Two runs first meet back to back.
      int to_near = Scattered(near_gap);
      int to_far = Scattered(mirrors ? 2 * gap - 1 : 2 * near_gap);
      int to_third = mirrors ? to_far ^ to_near : to_far;
      Barrier();
      for (int four = lane; four + 3 * (four & -near_gap) < end; four += GROUP_SIZE) {
        int at = Scattered(four + 3 * (four & -near_gap));
        int4 one = InOrder(EntryAt(memory, at), EntryAt(memory, at ^ to_far));
        int4 other = InOrder(EntryAt(memory, at ^ to_near), EntryAt(memory, at ^ to_near ^ to_far));
        int4 better = InOrder(one.xy, other.xy);
        int4 worse = InOrder(one.zw, other.zw);
        PutEntry(memory, at, better.xy);
        PutEntry(memory, at ^ to_near, better.zw);
        PutEntry(memory, at ^ to_third, worse.xy);
        PutEntry(memory, at ^ to_third ^ to_near, worse.zw);
      }
    }
  }
  Barrier();
}
