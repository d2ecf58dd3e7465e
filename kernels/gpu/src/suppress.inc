// Greedy suppression of sorted entries, in blocks of a group's size, with one launch for each
// block. In launch b, every later box is tested against those that block b - 1 kept, and then the
// group of block b settles its own. So no loop is longer than a block.
//
// An entry's word 2 is 1 once its box is suppressed, and the last words of a settled block list the
// anchors that it kept. A block's tally has how many were kept up to it in .x, and by it in .y.

#define kBoxWords 6
#define kMaskWords (GROUP_SIZE / 32)
#define kMasks (kBoxWords * GROUP_SIZE)
#define kKept (kMasks + kMaskWords * GROUP_SIZE)
#define kOut (-1)  // The label of a box that is not in play.

SHARED_WORDS(kKept + kMaskWords);

STRUCT(Box) {
  float4 corners;
  float area;
  int label;
};

FUNCTION int SlotOfBox(Record record, int image, int anchor) {
  return record.header.scratch + record.boxes + 2 * (image * record.anchors + anchor);
}

// The comparison changes nothing, but keeps the product from being fused into the sum in Overlaps.
FUNCTION float AreaOf(float width, float height) {
  float area = width * height;
  return area <= kLargestFinite ? area : kInfinity;
}

FUNCTION Box LoadBox(Memory memory, Record record, int image, int anchor) {
  int slot = SlotOfBox(record, image, anchor);
  Box box;
  box.corners = UnpackFloats(scratch_slots[slot]);
  box.area = AreaOf(box.corners.z - box.corners.x, box.corners.w - box.corners.y);
  box.label = record.class_agnostic == 1 ? 0 : ScratchWord(slot + 1, 0);
  return box;
}

FUNCTION void Share(Memory memory, int lane, Box box) {
  shared_words[lane] = ToUint(box.label);
  shared_words[GROUP_SIZE + lane] = AsUint(box.corners.x);
  shared_words[2 * GROUP_SIZE + lane] = AsUint(box.corners.y);
  shared_words[3 * GROUP_SIZE + lane] = AsUint(box.corners.z);
  shared_words[4 * GROUP_SIZE + lane] = AsUint(box.corners.w);
  shared_words[5 * GROUP_SIZE + lane] = AsUint(box.area);
}

FUNCTION float SharedField(Memory memory, int field, int lane) {
  return AsFloat(shared_words[field * GROUP_SIZE + lane]);
}

FUNCTION int SignificandOf(float real) { return (PackFloat(real) & 0x7fffff) | 0x800000; }

// Whether part / whole, correctly rounded, is above the threshold. Shaders cannot divide like that,
// so this compares part with cutoff * whole, in integers of 48 or 49 bits.
FUNCTION bool RatioExceeds(Record record, float part, float whole) {
  if (part < kSmallestNormal || PackFloat(Abs(whole)) >= PackFloat(kInfinity)) return false;
  int shift = (PackFloat(part) >> 23) - (PackFloat(whole) >> 23) - record.cutoff_exponent;
  if (shift < 24 || shift > 25) return shift > 25;
  int2 left = MultiplyWide(SignificandOf(part), 1 << shift);
  int2 right = MultiplyWide(SignificandOf(whole), record.cutoff_significand);
  return left.x == right.x ? ToUint(left.y) > ToUint(right.y) : left.x > right.x;
}

// Whether the box that `lane` shared suppresses this one.
FUNCTION bool Overlaps(Memory memory, Record record, Box box, int lane) {
  float width = Min(box.corners.z, SharedField(memory, 3, lane)) -
                Max(box.corners.x, SharedField(memory, 1, lane));
  float height = Min(box.corners.w, SharedField(memory, 4, lane)) -
                 Max(box.corners.y, SharedField(memory, 2, lane));
  if (ToInt(shared_words[lane]) != box.label || !(width > 0.0f && height > 0.0f)) return false;
  float part = AreaOf(width, height);
  return RatioExceeds(record, part, (SharedField(memory, 5, lane) + box.area) - part);
}

// Walks the block in order: a box stays unless its mask names one that stayed.
FUNCTION void Settle(Memory memory) {
  uint kept[kMaskWords];
  UNROLL for (int word = 0; word < kMaskWords; ++word) {
    kept[word] = 0u;
    for (int bit = 0; bit < 32; ++bit) {
      int lane = 32 * word + bit;
      uint rivals = ToInt(shared_words[lane]) == kOut ? 1u : 0u;
      UNROLL for (int i = 0; i <= word; ++i) rivals |=
          kept[i] & shared_words[kMasks + i * GROUP_SIZE + lane];
      kept[word] |= rivals == 0u ? 1u << bit : 0u;
    }
    shared_words[kKept + word] = kept[word];
  }
}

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

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int image = group / (record.blocks - record.block);
  int own_block = record.block + group - image * (record.blocks - record.block);
  int tally = record.header.scratch + record.tallies + image * record.blocks + record.block;
  int4 before = Int4(0, 0, 0, 0);
  if (record.block > 0) before = scratch_slots[tally - 1];

  int entries = record.header.scratch + record.entries + image * record.line_entries;
  int own_entries = entries + own_block * GROUP_SIZE;
  int own = own_entries + lane;
  bool exists = own_block * GROUP_SIZE + lane < record.anchors;
  bool wanted = exists && ScratchWord(own, 0) != kNoRank && before.x < record.capacity;
  bool in_play = wanted && ScratchWord(own, 2) != 1;
  int own_anchor = exists ? ScratchWord(own, 1) : 0;
  Box box = LoadBox(memory, record, image, own_anchor);

  if (lane < before.y) {
    int anchor = ScratchWord(entries + (record.block - 1) * GROUP_SIZE + lane, 3);
    Share(memory, lane, LoadBox(memory, record, image, anchor));
  }
  Barrier();
  bool suppressed = false;
  for (int i = 0; i < (in_play ? before.y : 0); ++i) {
    if (Overlaps(memory, record, box, i)) suppressed = true;
  }
  if (suppressed) ScratchWord(own, 2) = 1;
  Barrier();

  bool settles = own_block == record.block;
  in_play = in_play && !suppressed && settles;
  box.label = in_play ? box.label : kOut;
  Share(memory, lane, box);
  if (lane < kMaskWords) shared_words[kKept + lane] = 0u;
  Barrier();
  for (int word = 0; word < kMaskWords; ++word) {
    uint mask = 0u;
    int earlier = in_play ? min(lane - 32 * word, 32) : 0;
    for (int bit = 0; bit < earlier; ++bit) {
      if (Overlaps(memory, record, box, 32 * word + bit)) mask |= 1u << bit;
    }
    shared_words[kMasks + word * GROUP_SIZE + lane] = mask;
  }
  Barrier();
  if (settles && lane == 0 && wanted) Settle(memory);
  Barrier();

  int kept_ahead = 0;
  int kept_in_all = 0;
  UNROLL for (int word = 0; word < kMaskWords; ++word) {
    uint kept = shared_words[kKept + word];
    uint ahead =
        word < lane / 32 ? 0xffffffffu : (word == lane / 32 ? (1u << (lane & 31)) - 1u : 0u);
    kept_ahead += CountOnes(kept & ahead);
    kept_in_all += CountOnes(kept);
  }
  if (((shared_words[kKept + lane / 32] >> (lane & 31)) & 1u) == 1u) {
    ScratchWord(own_entries + kept_ahead, 3) = own_anchor;
    StoreResult(memory, record, image, before.x + kept_ahead, own_anchor);
  }
  if (settles && lane == 0) {
    scratch_slots[tally] = Int4(before.x + kept_in_all, kept_in_all, 0, 0);
    if (own_block == record.blocks - 1)
      StoreResult(memory, record, image, before.x + kept_in_all, -1);
  }
}
