// Decides a panel, with a lane for each box. A box goes once a rival is kept, and is kept once all
// its rivals have gone. Each round decides the first open box, and in practice most of the others.

#define kMaskWords (GROUP_SIZE / 32)

// Two sets, with a bit for each box.
#define kKept 0
#define kOpen kMaskWords
#define kOpenCount (2 * kMaskWords)

SHARED_WORDS(kOpenCount + 1);

// Writes result `place` of an image. An anchor of -1 marks the end.
FUNCTION void StoreResult(Memory memory, Record record, int image, int place, int anchor) {
  if (place >= record.capacity) return;
  if (record.head == 0) {
    StoreIndex(memory, record.header, place, anchor);
    return;
  }
  int row = record.header.y + 7 * (image * record.capacity + place);
  StoreElementBits(memory, row, AsUint(ToFloat(anchor < 0 ? -1 : record.first_image + image)));
  int slot = SlotOfBox(record, image, max(anchor, 0));
  int4 corners = scratch_slots[slot];
  int4 about = scratch_slots[slot + 1];
  StoreElementBits(memory, row + 1, ToUint(corners.x));
  StoreElementBits(memory, row + 2, ToUint(corners.y));
  StoreElementBits(memory, row + 3, ToUint(corners.z));
  StoreElementBits(memory, row + 4, ToUint(corners.w));
  StoreElementBits(memory, row + 5, ToUint(about.y));
  StoreElementBits(memory, row + 6, AsUint(ToFloat(about.x)));
}

FUNCTION uint MaskOfBox(Memory memory, Record record, int image, int box, int word) {
  return ToUint(ScratchWordAt(MaskWord(record, image, box, word)));
}

FUNCTION void Run(Memory memory, Record record, int image, int lane) {
  int kept_before = KeptBefore(memory, record, image);
  int box = min(lane, record.panel_size - 1);
  int slot = SlotOfEntry(record, image, record.first_box + box);
  int anchor = ScratchWord(slot, 1);
  bool open = lane == box && kept_before < record.capacity && ScratchWord(slot, 0) != kNoRank &&
              ScratchWord(slot, kSuppressedWord) != 1;
  int own_word = lane >> 5;
  uint own_bit = 1u << (lane & 31);

  uint waiting = 0u;  // A bit for each word of the mask that may still name an open box.
  if (open) {
    UNROLL for (int word = 0; word < kMaskWords; ++word) {
      bool some = MaskOfBox(memory, record, image, box, min(word, own_word)) != 0u;
      waiting |= some && word <= own_word ? 1u << word : 0u;
    }
  }
  for (int word = lane; word <= kOpenCount; word += GROUP_SIZE) shared_words[word] = 0u;
  Barrier();
  if (open) {
    AddShared(kOpen + own_word, own_bit);
    AddShared(kOpenCount, 1u);
  }
  Barrier();

  while (shared_words[kOpenCount] > 0u) {
    bool goes = false;
    for (; waiting != 0u; waiting &= waiting - 1u) {
      int word = CountOnes(~waiting & (waiting - 1u));
      uint mask = MaskOfBox(memory, record, image, box, word);
      goes = (mask & shared_words[kKept + word]) != 0u;
      if (goes || (mask & shared_words[kOpen + word]) != 0u) break;
    }
    Barrier();
    if (open && (goes || waiting == 0u)) {
      if (!goes) AddShared(kKept + own_word, own_bit);
      AddShared(kOpen + own_word, 0u - own_bit);
      AddShared(kOpenCount, 0xffffffffu);
      open = false;
      waiting = 0u;
    }
    Barrier();
  }

  uint own_kept = shared_words[kKept + own_word];
  int place = kept_before + CountOnes(own_kept & (own_bit - 1u));
  for (int word = 0; word < own_word; ++word) place += CountOnes(shared_words[kKept + word]);
  if ((own_kept & own_bit) != 0u) {
    ScratchWord(SlotOfEntry(record, image, place), kKeptWord) = anchor;
    StoreResult(memory, record, image, place++, anchor);
  }
  if (lane == GROUP_SIZE - 1) {
    ScratchWord(SlotOfTally(record, image), 0) = place;
    if (record.panel == record.panels - 1) StoreResult(memory, record, image, place, -1);
  }
}
