// Writes what a selection chose. With NORMALIZES, its values are those of the line's softmax.

// Result `place` of a line is the element at `position`.
FUNCTION void StoreChosen(Memory memory, Record record, int line, int place, int position,
                          Mass mass) {
  int outer = line / record.inner;
  int column = line - outer * record.inner;
  int element = (outer * record.k + place) * record.inner + column;
  StoreIndex(memory, record.header, element, position);
#if HAS_VALUES
  float value = LoadReal(memory, record.header,
                         (outer * record.line_length + position) * record.inner + column);
#if NORMALIZES
  uint bits = ResultOf(memory, record.header, TermOf(memory, record, value, mass.peak),
                       NormalizerOf(mass.sum));
  StoreElementBits(memory, record.header.y + element, bits);
#else
  StoreReal(memory, record.header, element, value);
#endif
#endif
}
