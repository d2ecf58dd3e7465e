// Packed elements, and the wide accesses that move them. X_BITS and Y_BITS are the widths of x's
// and y's elements. A vector is one access, of X_WORDS or Y_WORDS words; kernels hold it in a
// uint4.

FUNCTION uint4 Splat(uint word) { return Uint4(word, word, word, word); }

FUNCTION uint WordOf(uint4 words, int index) {
  return index == 0 ? words.x : (index == 1 ? words.y : (index == 2 ? words.z : words.w));
}

FUNCTION uint MaskOf(int bits) { return 0xffffffffu >> (32 - bits); }

// Element `index` of packed words. With constant arguments this and WithField are a shift and a
// mask.
FUNCTION uint FieldOf(uint4 words, int index, int bits) {
  return (WordOf(words, index * bits / 32) >> ((index * bits) & 31)) & MaskOf(bits);
}

// The field must be 0 before.
FUNCTION uint4 WithField(uint4 words, int index, int bits, uint value) {
  int word = index * bits / 32;
  uint field = (value & MaskOf(bits)) << ((index * bits) & 31);
  return words | Uint4(word == 0 ? field : 0u, word == 1 ? field : 0u, word == 2 ? field : 0u,
                       word == 3 ? field : 0u);
}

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
