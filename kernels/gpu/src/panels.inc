// Greedy suppression goes through the sorted entries a panel at a time, in two launches: rivals.inc
// finds the overlaps on many groups, and settle.inc decides on one. So memory grows with the number
// of boxes and not with its square, and no loop is longer than a panel.
//
// Word 2 of an entry's slot is 1 if a box that an earlier panel kept suppresses it. Word 3 of slot
// number n is the anchor of the n-th box kept.

#define kSuppressedWord 2
#define kKeptWord 3

FUNCTION int SlotOfEntry(Record record, int image, int index) {
  return record.header.scratch + record.entries + image * record.line_entries + index;
}

FUNCTION int SlotOfBox(Record record, int image, int anchor) {
  return record.header.scratch + record.boxes + 2 * (image * record.anchors + anchor);
}

// Its first word counts the boxes kept up to this panel.
FUNCTION int SlotOfTally(Record record, int image) {
  return record.header.scratch + record.tallies + image * record.panels + record.panel;
}

FUNCTION int KeptBefore(Memory memory, Record record, int image) {
  return record.panel == 0 ? 0 : ScratchWord(SlotOfTally(record, image) - 1, 0);
}

FUNCTION int WordsOfPanel(Record record) { return (record.panel_size + 31) >> 5; }

// A box's mask has a bit for each box ahead of it in the panel that overlaps it. This is where one
// word of that is, in words of scratch.
FUNCTION int MaskWord(Record record, int image, int box, int word) {
  return 4 * (record.header.scratch + record.masks) +
         (image * WordsOfPanel(record) + word) * record.panel_size + box;
}
