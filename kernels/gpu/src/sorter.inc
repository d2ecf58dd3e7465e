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

// A bitonic sort of the first `count` entries, best first, by the whole group. It runs as if worse
// entries followed up to a power of two; those would never move, so they need not exist.
FUNCTION void SortEntries(Memory memory, int lane, int count) {
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap > 0; gap >>= 1) {
      Barrier();
      for (int pair = lane; pair + (pair & -gap) < count; pair += GROUP_SIZE) {
        int low = pair + (pair & -gap);
        int high = low ^ (gap == run ? 2 * gap - 1 : gap);  // Two runs first meet back to back.
        if (high >= count) continue;
        int2 a = EntryAt(memory, low);
        int2 b = EntryAt(memory, high);
        if (Precedes(b, a)) {
          PutEntry(memory, low, b);
          PutEntry(memory, high, a);
        }
      }
    }
  }
  Barrier();
}
