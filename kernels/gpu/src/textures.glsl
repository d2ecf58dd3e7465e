// A fragment shader's view of memory. The input arena is an RGBA32UI texture, and the output arena
// the one that is drawn to. Both are kTextureWidth texels wide, and hold their bytes in order.

// clang-format off
uniform highp usampler2D input_arena;
uniform int launch_records;
uniform int launch_record_word;
layout(location = 0) out highp uint4 y_texel;
// clang-format on

#define Memory int

uint4 InputTexel(int index) {
  return texelFetch(input_arena, int2(index % kTextureWidth, index / kTextureWidth), 0);
}

uint InputWord(Memory memory, int index) { return WordOf(InputTexel(index >> 2), index & 3); }
