// The k best of a line or a chunk, for each group. A whole line's go to y, and a chunk's to
// scratch, as a run for merge.inc.
//
// Histograms narrow down where the k-th entry is, by up to 11 bits each: first its rank, and among
// ties its position. That stops once few enough entries reach the cutoff to be sorted, usually
// after one.

#define kBins 2048  // They lie where the entries will.
#define kBinsInSection (kBins / kSections)
#define kFound (kNotes + 1)  // A bin, the count ahead of it, and its own.
#define kSectionSums (kFound + 3)
#define kRankPasses (RANKS_CODES == 1 ? X_BITS / 8 : 3)

// The part of the order that a histogram covers.
STRUCT(Window) {
  int2 first;  // Its best entry.
  bool by_position;
  int shift;  // A bin is 2^shift wide.
};

FUNCTION void CountIntoBins(Memory memory, Record record, Seat seat, Window window) {
  for (int bin = seat.lane; bin < kBins; bin += GROUP_SIZE) shared_words[bin] = 0u;
  Barrier();
  for (int trip = 0; trip < record.trips; ++trip) {
    Seat here = OnTrip(record, seat, trip);
    Ranked ranked = LoadRanked(memory, record, here, false);
    UNROLL for (int i = 0; i < kHeld; ++i) {
      uint behind = ToUint(window.first.x) - ToUint(ranked.ranks[i]);
      if (window.by_position) {
        behind = behind == 0u ? ToUint(PositionOf(here, i) - window.first.y) : 0xffffffffu;
      }
      uint bin = behind >> window.shift;
      if (InLine(here, i) && bin < ToUint(kBins)) AddShared(ToInt(bin), 1u);
    }
  }
  Barrier();
}

// Notes the bin that has the window's entry number `wanted`, counted from 1.
FUNCTION void FindBin(Memory memory, int lane, uint wanted) {
  int first = lane * kBinsInSection;
  uint own = 0u;
  if (lane < kSections) {
    // Each lane starts in another bank.
    UNROLL for (int i = 0; i < kBinsInSection; ++i) {
      own += shared_words[first + ((lane + i) & (kBinsInSection - 1))];
    }
    shared_words[kSectionSums + lane] = own;
  }
  Barrier();
  if (lane < kSections) {
    uint ahead = 0u;
    UNROLL for (int i = 0; i < kSections; ++i) {
      ahead += i < lane ? shared_words[kSectionSums + i] : 0u;
    }
    if (ahead < wanted && wanted <= ahead + own) {
      int bin = first;
      for (; ahead + shared_words[bin] < wanted; ++bin) ahead += shared_words[bin];
      shared_words[kFound] = ToUint(bin);
      shared_words[kFound + 1] = ToUint(ahead);
      shared_words[kFound + 2] = shared_words[bin];
    }
  }
  Barrier();
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Seat seat = SeatOf(record, group, lane);
  int begin = seat.position - 4 * lane;
  int end = min(begin + 4 * record.trips * QuadsOf(record) * GROUP_SIZE, seat.extent);
  begin = max(begin, 0);

  Window window;
  window.first = Int2(0x7fffffff, begin);
  int2 cutoff = Int2(kNoRank, 0x7fffffff);
  int ahead = 0;                    // Of the window.
  int count = max(end - begin, 0);  // Up to the cutoff.
  for (int pass = 0; count > record.sort_limit; pass = pass + 1 == kRankPasses ? 3 : pass + 1) {
    window.by_position = pass >= 3;
    window.shift = pass == 0 ? 21 : (pass == 1 || pass == 3 ? 10 : 0);
    CountIntoBins(memory, record, seat, window);
    FindBin(memory, lane, ToUint(record.k - ahead));
    uint skipped = shared_words[kFound] << window.shift;
    ahead += ToInt(shared_words[kFound + 1]);
    count = ahead + ToInt(shared_words[kFound + 2]);
    if (window.by_position) {
      window.first.y += ToInt(skipped);
      cutoff = Int2(window.first.x, window.first.y + ((1 << window.shift) - 1));
    } else {
      window.first.x = ToInt(ToUint(window.first.x) - skipped);
      cutoff.x = window.first.x - ((1 << window.shift) - 1);
    }
  }

  if (lane == 0) shared_words[NoteOf(seat, 0)] = 0u;
  Barrier();
  Mass mass = NoMass();
  for (int trip = 0; trip < record.trips; ++trip) {
    Seat here = OnTrip(record, seat, trip);
    Ranked ranked = LoadRanked(memory, record, here, true);
    if (NORMALIZES == 1) mass = Join(mass, ranked.mass, record.beta);
    Collect(memory, record, here, ranked, cutoff);
  }
  mass = TeamMass(memory, record, seat, mass);
  SortEntries(memory, lane, count);

  for (int place = lane; place < record.k; place += GROUP_SIZE) {
    int2 entry = place < count ? SortedEntry(memory, place) : kNoEntry;
    if (record.chunks == 1) {
      StoreChosen(memory, record, seat.line, place, entry.y, mass);
    } else {
      scratch_slots[record.header.scratch + group * record.k + place] = AsSlot(entry, mass);
    }
  }
}
