// A request's table of bins, as RoiRecord describes it.

// Range `index` of a box, as its begin and its size.
FUNCTION int2 RangeOf(Memory memory, Record record, int box, int index) {
  int at =
      record.header.table + record.boxes + 2 * (box * (record.pooled_h + record.pooled_w) + index);
  int begin = ToInt(InputWord(memory, at));
  return Int2(begin, ToInt(InputWord(memory, at + 1)) - begin);
}

FUNCTION int ImageOf(Memory memory, Record record, int box) {
  return ToInt(InputWord(memory, record.header.table + box)) - record.first_image;
}

STRUCT(Tap) {
  int cell;
  float weight;
};

FUNCTION Tap TapAt(Memory memory, Record record, int index) {
  int at = record.header.table + record.boxes * (1 + 2 * (record.pooled_h + record.pooled_w)) +
           2 * (index - record.first_tap);
  Tap tap;
  tap.cell = ToInt(InputWord(memory, at));
  tap.weight = AsFloat(InputWord(memory, at + 1));
  return tap;
}
