// The load and store hooks. Kernels compute on floats, and pass every element through these, so
// that neither a type nor an activation costs a pass of its own. Before and After are generated
// from the activations on each side of the kernel.

FUNCTION float Decode(Memory memory, Header header, uint bits) {
  return Before(memory, header.before,
                DecodeElement(X_TYPE, bits, header.x_scale, header.x_zero_point));
}

FUNCTION uint Encode(Memory memory, Header header, float real) {
  return EncodeElement(Y_TYPE, After(memory, header.after, real), header.y_scale,
                       header.y_inverse_scale, header.y_zero_point);
}
