// Activations as a fragment shader, for devices with no compute shaders. A fragment makes one texel
// of the output arena, and finds for itself which request that belongs to.

#define kTexelElements (128 / Y_BITS)
#define kXTexelElements (128 / X_BITS)

// The fields of ElementwiseRecord, in words. A texture has no structs.
#define kRecordWords 14
#define kYField 2

uint RecordWord(int record, int field) {
  return InputWord(0, launch_record_word + record * kRecordWords + field);
}

Record RecordAt(int i) {
  return Record(Header(int(RecordWord(i, 0)), int(RecordWord(i, 1)), int(RecordWord(i, kYField)),
                       int(RecordWord(i, 3)), int(RecordWord(i, 4)), int(RecordWord(i, 5)),
                       int(RecordWord(i, 6)), int(RecordWord(i, 7)), AsFloat(RecordWord(i, 8)),
                       AsFloat(RecordWord(i, 9)), AsFloat(RecordWord(i, 10)),
                       AsFloat(RecordWord(i, 11)), AsFloat(RecordWord(i, 12))),
                int(RecordWord(i, 13)));
}

uint Transform(Header header, uint bits) {
#if IS_LOOKUP
  return ElementOf(InputWord(0, header.table + WordHolding(int(bits), Y_BITS)), int(bits), Y_BITS);
#else
  return Encode(0, header, Decode(0, header, bits));
#endif
}

void main() {
  int y = (int(gl_FragCoord.y) * kTextureWidth + int(gl_FragCoord.x)) * kTexelElements;
  int low = 0;
  for (int reach = launch_records; reach > 1; reach -= reach >> 1) {
    if (int(RecordWord(low + (reach >> 1), kYField)) <= y) low += reach >> 1;
  }
  Record record = RecordAt(low);

  // Fragments in the padding after a request repeat its last texel.
  int x = record.header.x + min(y - record.header.y, (record.count - 1) & -kTexelElements);
  uint4 x_texel = Splat(0u);
  uint4 result = Splat(0u);
  for (int i = 0; i < kTexelElements; ++i) {
    if (i % kXTexelElements == 0) x_texel = InputTexel((x + i) / kXTexelElements);
    int place = kTexelElements < kXTexelElements ? (x + i) % kXTexelElements : i % kXTexelElements;
    result =
        WithField(result, i, Y_BITS, Transform(record.header, FieldOf(x_texel, place, X_BITS)));
  }
  y_texel = result;
}
