// Tests a panel's boxes against their rivals: the boxes ahead of them in the panel, and those that
// earlier panels kept. A group takes 32 rivals, and a box for each lane.

#define kBoxWords 8

SHARED_WORDS(32 * kBoxWords);

STRUCT(Box) {
  float4 corners;
  float area;
  int label;
};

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

FUNCTION void Share(Memory memory, int index, Box box) {
  int at = kBoxWords * index;
  shared_words[at] = AsUint(box.corners.x);
  shared_words[at + 1] = AsUint(box.corners.y);
  shared_words[at + 2] = AsUint(box.corners.z);
  shared_words[at + 3] = AsUint(box.corners.w);
  shared_words[at + 4] = AsUint(box.area);
  shared_words[at + 5] = ToUint(box.label);
}

FUNCTION Box SharedBox(Memory memory, int index) {
  int at = kBoxWords * index;
  Box box;
  box.corners = Float4(AsFloat(shared_words[at]), AsFloat(shared_words[at + 1]),
                       AsFloat(shared_words[at + 2]), AsFloat(shared_words[at + 3]));
  box.area = AsFloat(shared_words[at + 4]);
  box.label = ToInt(shared_words[at + 5]);
  return box;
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

FUNCTION bool Overlaps(Record record, Box a, Box b) {
  float width = Min(a.corners.z, b.corners.z) - Max(a.corners.x, b.corners.x);
  float height = Min(a.corners.w, b.corners.w) - Max(a.corners.y, b.corners.y);
  if (a.label != b.label || !(width > 0.0f && height > 0.0f)) return false;
  float part = AreaOf(width, height);
  return RatioExceeds(record, part, (a.area + b.area) - part);
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int words = record.kept_words + WordsOfPanel(record);
  int parts = (record.panel_size + GROUP_SIZE - 1) / GROUP_SIZE;
  int image = group / words / parts;
  int own = (group / words - image * parts) * GROUP_SIZE + lane;
  int word = group % words - record.kept_words;  // Negative for boxes that were kept.
  int kept = KeptBefore(memory, record, image);

  int first_rival = word < 0 ? 32 * (word + record.kept_words) : record.first_box + 32 * word;
  int end = word < 0 ? kept : record.first_box + record.panel_size;
  int rivals = kept < record.capacity ? min(end - first_rival, 32) : 0;
  if (lane < rivals) {
    int slot = SlotOfEntry(record, image, first_rival + lane);
    Share(memory, lane,
          LoadBox(memory, record, image, ScratchWord(slot, word < 0 ? kKeptWord : 1)));
  }

  int slot = SlotOfEntry(record, image, record.first_box + min(own, record.panel_size - 1));
  bool tests = own < record.panel_size && own >= 32 * word && ScratchWord(slot, 0) != kNoRank;
  Box box = LoadBox(memory, record, image, ScratchWord(slot, 1));
  Barrier();
  if (!tests) return;

  uint mask = 0u;
  for (int i = 0; i < (word < 0 ? rivals : min(rivals, own - 32 * word)); ++i) {
    if (Overlaps(record, SharedBox(memory, i), box)) mask |= 1u << i;
  }
  if (word >= 0) {
    StoreScratchWord(MaskWord(record, image, own, word), ToInt(mask));
  } else if (mask != 0u) {
    ScratchWord(slot, kSuppressedWord) = 1;
  }
}
