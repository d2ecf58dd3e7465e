// The first launch of nms and detect. A lane makes one anchor's box, as two slots: its corners,
// then its label and score. It also writes the anchor's entry for merge.inc to sort.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int item = group * GROUP_SIZE + lane;
  int image = item / record.anchors;
  if (image >= record.images) return;
  int anchor = item - image * record.anchors;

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
  int box = record.header.scratch + record.boxes + 2 * item;
  scratch_slots[box] = PackFloats(corners);
  scratch_slots[box + 1] = Int4(label, PackFloat(score), 0, 0);
  bool passes = rank > record.score_rank && !has_nan && !IsNan(score);
  scratch_slots[record.header.scratch + item] = Int4(passes ? rank : kNoRank, anchor, 0, 0);
}
