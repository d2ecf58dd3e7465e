// Elements of 8, 16 or 32 `bits`, packed into words. With constant arguments, each of these comes
// down to a shift and a mask.

FUNCTION uint4 Splat(uint word) { return Uint4(word, word, word, word); }

FUNCTION uint WordOf(uint4 words, int index) {
  return index == 0 ? words.x : (index == 1 ? words.y : (index == 2 ? words.z : words.w));
}

FUNCTION uint MaskOf(int bits) { return 0xffffffffu >> (32 - bits); }
FUNCTION int WordHolding(int index, int bits) { return index >> (2 - bits / 16); }
FUNCTION int ShiftOf(int index, int bits) { return (index & (32 / bits - 1)) * bits; }

// `word` is the one that holds element `index`.
FUNCTION uint ElementOf(uint word, int index, int bits) {
  return (word >> ShiftOf(index, bits)) & MaskOf(bits);
}

FUNCTION uint FieldOf(uint4 words, int index, int bits) {
  return ElementOf(WordOf(words, WordHolding(index, bits)), index, bits);
}

// The field must be 0 before.
FUNCTION uint4 WithField(uint4 words, int index, int bits, uint value) {
  int word = WordHolding(index, bits);
  uint field = (value & MaskOf(bits)) << ShiftOf(index, bits);
  return words | Uint4(word == 0 ? field : 0u, word == 1 ? field : 0u, word == 2 ? field : 0u,
                       word == 3 ? field : 0u);
}

// Scratch holds integers.
FUNCTION int PackFloat(float real) { return ToInt(AsUint(real)); }
FUNCTION float UnpackFloat(int bits) { return AsFloat(ToUint(bits)); }
