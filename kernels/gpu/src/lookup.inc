// Activations of 8-bit input, through their table. A vector is as many elements as fill 16 bytes
// of y.

#define kTableWords (256 * Y_BITS / 32)
#define kVectorElements (128 / Y_BITS)

SHARED_WORDS(kTableWords);

FUNCTION void Run(Memory memory, Record record, int group, int lane) {
  Header header = record.header;
  int vectors = (record.count + kVectorElements - 1) / kVectorElements;
  int first = group * (GROUP_SIZE * kLookupVectors) + lane;

  uint4 held[kLookupVectors];
  UNROLL for (int j = 0; j < kLookupVectors; ++j) {
    int vector_index = min(first + j * GROUP_SIZE, vectors - 1);
    held[j] = LoadVector(memory, header.x / kVectorElements + vector_index);
  }
  for (int i = lane; i < kTableWords; i += GROUP_SIZE) {
    shared_words[i] = InputWord(memory, header.table + i);
  }
  Barrier();

  UNROLL for (int j = 0; j < kLookupVectors; ++j) {
    uint4 y = Splat(0u);
    UNROLL for (int i = 0; i < kVectorElements; ++i) {
      y = WithField(y, i, Y_BITS, SharedElementBits(memory, ToInt(FieldOf(held[j], i, 8))));
    }
    int vector_index = first + j * GROUP_SIZE;
    if (vector_index < vectors) StoreVector(memory, header.y / kVectorElements + vector_index, y);
  }
}
