// resize. A team of lanes shares the channels of a band. Neighbouring lanes store side by side:
// they are one team if channels come last, and else have neighbouring bands.

SHARED_WORDS(1);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  int team_size = 1 << record.team_shift;
  bool channels_last = record.channels_last == 1;
  int item = channels_last ? group * GROUP_SIZE + lane : group;
  int member = item & (team_size - 1);
  int index = item >> record.team_shift;
  Band band = BandAt(memory, record, channels_last ? index : index * GROUP_SIZE + lane);

  int plane = record.pooled_h * record.pooled_w;
  int first = channels_last ? band.pixel * record.channels
                            : band.pixel + band.image * (record.channels - 1) * plane;
  int row_stride = channels_last ? record.pooled_w * record.channels : record.pooled_w;
  for (int channel = member; channel < record.channels; channel += team_size) {
    Pixels pixels = Interpolate(memory, record, band, channel);
    int top = first + (channels_last ? channel : channel * plane);
    if (Trusts(pixels.bulk)) {
      UNROLL for (int i = 0; i < BAND_ROWS; ++i) {
        if (i < band.rows) StoreReal(memory, record.header, top + i * row_stride, pixels.values[i]);
      }
    } else {
      for (int i = 0; i < min(band.rows, BAND_ROWS); ++i) {
        StoreReal(memory, record.header, top + i * row_stride,
                  SinglePixel(memory, record, band, channel, i));
      }
    }
  }
}
