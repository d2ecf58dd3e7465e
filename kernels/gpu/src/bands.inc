// How resize spreads pixels over lanes. A lane takes a band of pixels in one column, through some
// channels. The band lies among kBandCells rows of x, so it blends those across once, and each
// pixel weighs all of them. That needs no branch, but a weight of 0 turns an infinite cell into
// NaN. So where a cell is not finite, and in bands of one, pixels are made singly.

STRUCT(Band) {
  int pixel;  // The first, counted through all images.
  int image;
  int first_row;
  int rows;    // 0 for a lane that has no band.
  int origin;  // In x, of the left cell in row 0 of channel 0.
  int across;  // From there to the right cell.
  float left;  // Their weights.
  float right;
  int cells[kBandCells];  // Distances from the origin.
  float weights[BAND_ROWS * kBandCells];
};

FUNCTION int CellStride(Record record) { return record.channels_last == 1 ? record.channels : 1; }

FUNCTION Band BandAt(Memory memory, Record record, int index) {
  int bands_down = (record.pooled_h + BAND_ROWS - 1) / BAND_ROWS;
  int strip = index / record.pooled_w;
  int column = index - strip * record.pooled_w;
  int image = strip / bands_down;
  Tap left = TapAt(memory, record, 2 * (record.pooled_h + column));
  Tap right = TapAt(memory, record, 2 * (record.pooled_h + column) + 1);

  Band band;
  band.image = min(image, record.boxes - 1);
  band.first_row = (strip - image * bands_down) * BAND_ROWS;
  band.pixel = (band.image * record.pooled_h + band.first_row) * record.pooled_w + column;
  band.rows = image < record.boxes ? min(record.pooled_h - band.first_row, BAND_ROWS) : 0;
  band.origin = band.image * record.channels * record.cells + left.cell * CellStride(record);
  band.across = (right.cell - left.cell) * CellStride(record);
  band.left = left.weight;
  band.right = right.weight;

  int top = TapAt(memory, record, 2 * band.first_row).cell;
  UNROLL for (int c = 0; c < kBandCells; ++c) {
    band.cells[c] = min((top + c) * record.width, record.cells - record.width) * CellStride(record);
  }
  UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
    int row = min(band.first_row + i, record.pooled_h - 1);
    Tap upper = TapAt(memory, record, 2 * row);
    Tap lower = TapAt(memory, record, 2 * row + 1);
    UNROLL for (int c = 0; c < kBandCells; ++c) {
      band.weights[i * kBandCells + c] = (upper.cell == top + c ? upper.weight : 0.0f) +
                                         (lower.cell == top + c ? lower.weight : 0.0f);
    }
  }
  return band;
}

// The two cells that are `down` from the band's origin, blended.
FUNCTION float BlendAcross(Memory memory, Record record, Band band, int channel, int down) {
  int at = band.origin + down + channel * (record.channels_last == 1 ? 1 : record.cells);
  return band.left * LoadReal(memory, record.header, at) +
         band.right * LoadReal(memory, record.header, at + band.across);
}

FUNCTION float SinglePixel(Memory memory, Record record, Band band, int channel, int i) {
  Tap upper = TapAt(memory, record, 2 * (band.first_row + i));
  Tap lower = TapAt(memory, record, 2 * (band.first_row + i) + 1);
  int row_stride = record.width * CellStride(record);
  return upper.weight * BlendAcross(memory, record, band, channel, upper.cell * row_stride) +
         lower.weight * BlendAcross(memory, record, band, channel, lower.cell * row_stride);
}

STRUCT(Pixels) {
  float values[BAND_ROWS];
  float bulk;  // Not finite, if any cell was not.
};

FUNCTION bool Trusts(float bulk) {
  return BAND_ROWS > 1 && (AsUint(bulk) & 0x7fffffffu) < 0x7f800000u;
}

FUNCTION Pixels Interpolate(Memory memory, Record record, Band band, int channel) {
  Pixels pixels;
  UNROLL for (int c = 0; c < kBandCells; ++c) {
    float blend = BlendAcross(memory, record, band, channel, band.cells[c]);
    pixels.bulk = c == 0 ? blend : pixels.bulk + blend;
    UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
      float weight = band.weights[i * kBandCells + c];
      pixels.values[i] = c == 0 ? weight * blend : weight * blend + pixels.values[i];
    }
  }
  return pixels;
}
