// The first launch of nms and detect. A lane makes one anchor's box, as two slots: its corners,
// then its label and score. A group sorts its anchors' entries into a run for merge.inc.

FUNCTION int2 MakeCandidate(Memory memory, Record record, int image, int anchor) {
  int item = image * record.anchors + anchor;
  float fields[4];
  float4 corners;
  int rank = kNoRank;
  int label = 0;
  bool has_nan = false;
  if (record.head == 0) {
    int at = record.header.table + 6 * anchor;
    UNROLL for (int i = 0; i < 4; ++i) fields[i] = AsFloat(InputWord(memory, at + i));
    corners = Float4(fields[0], fields[1], fields[2], fields[3]);
    rank = SelectionRank(AsFloat(InputWord(memory, at + 4)), 0);
    label = ToInt(InputWord(memory, at + 5));
  } else {
    bool v5 = record.head == 5;
    int first_class = v5 ? 5 : 4;
    int stride = v5 ? 1 : record.anchors;
    int at = v5 ? item * (5 + record.classes) : image * (4 + record.classes) * stride + anchor;
    UNROLL for (int i = 0; i < 4; ++i) {
      fields[i] = LoadReal(memory, record.header, at + i * stride);
      has_nan = has_nan || IsNan(fields[i]);
    }
    corners = Float4(fields[0] - fields[2] * 0.5f, fields[1] - fields[3] * 0.5f,
                     fields[0] + fields[2] * 0.5f, fields[1] + fields[3] * 0.5f);
    float objectness = LoadReal(memory, record.header, at + 4 * stride);
    for (int i = 0; i < record.classes; ++i) {
      float score = LoadReal(memory, record.header, at + (first_class + i) * stride);
      int class_rank = SelectionRank(v5 ? score * objectness : score, 0);
      label = class_rank > rank ? i : label;
      rank = max(rank, class_rank);
    }
  }

  float score = RealOfSelectionRank(rank);
  int box = SlotOfBox(record, image, anchor);
  scratch_slots[box] = PackFloats(corners);
  scratch_slots[box + 1] = Int4(label, PackFloat(score), 0, 0);
  bool passes = rank > record.score_rank && !has_nan && !IsNan(score);
  return Int2(passes ? rank : kNoRank, anchor);
}

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int runs = (record.anchors + GROUP_SIZE - 1) / GROUP_SIZE;
  int image = group / runs;
  int anchor = (group - image * runs) * GROUP_SIZE + lane;
  if (lane == 0) shared_words[kNotes] = 0u;
  Barrier();
  if (anchor < record.anchors) {
    int2 entry = MakeCandidate(memory, record, image, anchor);
    if (entry.x != kNoRank) PutEntry(memory, ToInt(AddShared(kNotes, 1u)), entry);
  }
  Barrier();
  int count = ToInt(shared_words[kNotes]);
  SortEntries(memory, lane, count);

  int run_length = min(record.anchors, GROUP_SIZE);
  if (lane >= run_length) return;
  scratch_slots[record.header.scratch + group * run_length + lane] =
      AsSlot(lane < count ? SortedEntry(memory, lane) : kNoEntry, NoMass());
}
