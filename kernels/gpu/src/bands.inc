// How resize spreads pixels over lanes. A lane takes a band of pixels in one column, through some
// channels. Enlarged rows share their cells, so it blends across only where those change.

STRUCT(Band) {
  int pixel;  // The first, counted through all images.
  int image;
  int rows;    // 0 for a lane that has no band.
  int origin;  // In x, of the left cell in row 0 of channel 0.
  int across;  // From there to the right cell.
  float left;  // Their weights.
  float right;
  Tap upper[kBandRows];  // Their cells are distances from the origin.
  Tap lower[kBandRows];
  uint changes;  // A bit for each row whose cells are not those of the row before.
};

FUNCTION Band BandAt(Memory memory, Record record, int index) {
  int bands_down = (record.pooled_h + kBandRows - 1) / kBandRows;
  int strip = index / record.pooled_w;
  int column = index - strip * record.pooled_w;
  int image = strip / bands_down;
  int first_row = (strip - image * bands_down) * kBandRows;
  int cell_stride = record.channels_last == 1 ? record.channels : 1;
  Tap left = TapAt(memory, record, 2 * (record.pooled_h + column));
  Tap right = TapAt(memory, record, 2 * (record.pooled_h + column) + 1);

  Band band;
  band.image = min(image, record.boxes - 1);
  band.pixel = (band.image * record.pooled_h + first_row) * record.pooled_w + column;
  band.rows = image < record.boxes ? min(record.pooled_h - first_row, kBandRows) : 0;
  band.origin = band.image * record.channels * record.cells + left.cell * cell_stride;
  band.across = (right.cell - left.cell) * cell_stride;
  band.left = left.weight;
  band.right = right.weight;
  band.changes = 0u;
  int2 before = Int2(-1, -1);
  UNROLL for (int i = 0; i < kBandRows; ++i) {
    int row = min(first_row + i, record.pooled_h - 1);
    band.upper[i] = TapAt(memory, record, 2 * row);
    band.lower[i] = TapAt(memory, record, 2 * row + 1);
    band.upper[i].cell *= record.width * cell_stride;
    band.lower[i].cell *= record.width * cell_stride;
    if (band.upper[i].cell != before.x || band.lower[i].cell != before.y) band.changes |= 1u << i;
    before = Int2(band.upper[i].cell, band.lower[i].cell);
  }
  return band;
}

STRUCT(Pixels) { float values[kBandRows]; };

FUNCTION Pixels Interpolate(Memory memory, Record record, Band band, int channel) {
  int origin = band.origin + channel * (record.channels_last == 1 ? 1 : record.cells);
  float above = 0.0f;
  float below = 0.0f;
  Pixels pixels;
  UNROLL for (int i = 0; i < kBandRows; ++i) {
    if (i == 0 || ((band.changes >> i) & 1u) == 1u) {
      int top = origin + band.upper[i].cell;
      int bottom = origin + band.lower[i].cell;
      above = band.left * LoadReal(memory, record.header, top) +
              band.right * LoadReal(memory, record.header, top + band.across);
      below = band.left * LoadReal(memory, record.header, bottom) +
              band.right * LoadReal(memory, record.header, bottom + band.across);
    }
    pixels.values[i] = band.upper[i].weight * above + band.lower[i].weight * below;
  }
  return pixels;
}
