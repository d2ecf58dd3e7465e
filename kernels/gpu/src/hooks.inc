// The load and store hooks. Kernels compute on floats, and pass every element through these, so
// that no type costs a pass of its own.

FUNCTION float Decode(Header header, uint bits) {
  return DecodeElement(X_TYPE, bits, header.x_scale, header.x_zero_point);
}

FUNCTION uint Encode(Header header, float real) {
  return EncodeElement(Y_TYPE, real, header.y_scale, header.y_inverse_scale, header.y_zero_point);
}
