// Accesses to tensors. A vector is one access, of X_WORDS or Y_WORDS words; kernels hold it in a
// uint4.

FUNCTION uint4 LoadVector(Memory memory, int index) {
#if X_WORDS == 4
  return x_vectors[index];
#elif X_WORDS == 2
  return Uint4(x_vectors[index], 0u, 0u);
#else
  return Uint4(x_vectors[index], 0u, 0u, 0u);
#endif
}

FUNCTION void StoreVector(Memory memory, int index, uint4 words) {
#if Y_WORDS == 4
  y_vectors[index] = words;
#elif Y_WORDS == 2
  y_vectors[index] = words.xy;
#else
  y_vectors[index] = words.x;
#endif
}

// Between a quad as it is stored and its elements' bits, one to a word.
FUNCTION uint4 UnpackQuad(uint4 words) {
  return Uint4(FieldOf(words, 0, X_BITS), FieldOf(words, 1, X_BITS), FieldOf(words, 2, X_BITS),
               FieldOf(words, 3, X_BITS));
}

FUNCTION uint4 PackQuad(uint4 elements) {
  uint4 words = Splat(0u);
  UNROLL for (int i = 0; i < 4; ++i) words = WithField(words, i, Y_BITS, WordOf(elements, i));
  return words;
}

// Single elements, counted from the start of the request's tensor.
FUNCTION float LoadReal(Memory memory, Header header, int element) {
  return Decode(memory, header, LoadElementBits(memory, header.x + element));
}

FUNCTION void StoreReal(Memory memory, Header header, int element, float real) {
  StoreElementBits(memory, header.y + element, Encode(memory, header, real));
}

FUNCTION void StoreIndex(Memory memory, Header header, int element, int index) {
#if INDEX_BITS == 64
  StoreIndexWords(memory, header.indices + element, Int2(index, index >> 31));
#elif INDEX_BITS > 0
  StoreIndexBits(memory, header.indices + element, ToUint(index));
#endif
}
