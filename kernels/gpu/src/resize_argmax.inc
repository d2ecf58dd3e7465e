// resize and argmax over channels in one. A lane takes a pixel of the result through all channels;
// the map is small beside the result, so its cells come from the cache.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int pixel = group * GROUP_SIZE + lane;
  int all_rows = pixel / record.pooled_w;
  int box = all_rows / record.pooled_h;
  if (box >= record.boxes) return;
  int row_taps = RangeOf(memory, record, box, all_rows - box * record.pooled_h).x;
  int column_taps =
      RangeOf(memory, record, box, record.pooled_h + pixel - all_rows * record.pooled_w).x;
  Tap upper = TapAt(memory, record, row_taps);
  Tap lower = TapAt(memory, record, row_taps + 1);
  Tap left = TapAt(memory, record, column_taps);
  Tap right = TapAt(memory, record, column_taps + 1);

  int cell_stride = record.channels_last == 1 ? record.channels : 1;
  int at = ImageOf(memory, record, box) * record.channels * record.cells +
           (upper.cell * record.width + left.cell) * cell_stride;
  int across = (right.cell - left.cell) * cell_stride;
  int down = (lower.cell - upper.cell) * record.width * cell_stride;
  int peak = kNoRank;
  int best = 0;
  for (int channel = 0; channel < record.channels; ++channel) {
    float above = left.weight * LoadReal(memory, record.header, at) +
                  right.weight * LoadReal(memory, record.header, at + across);
    float below = left.weight * LoadReal(memory, record.header, at + down) +
                  right.weight * LoadReal(memory, record.header, at + down + across);
    int rank = SelectionRank(upper.weight * above + lower.weight * below, 0);
    best = rank > peak ? channel : best;
    peak = max(peak, rank);
    at += record.channels_last == 1 ? 1 : record.cells;
  }
  StoreIndex(memory, record.header, pixel, best);
}
