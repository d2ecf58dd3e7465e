// A kernel's view of memory, in GLSL ES 3.10. memory.cl has the same names.
//
// There are no pointers, so the arenas of x and y are each bound twice: as words and as
// vectors. Memory is empty here; only OpenCL needs it.

// clang-format off
layout(local_size_x = GROUP_SIZE) in;
layout(std430, binding = 0) restrict readonly buffer Records { Record records[]; };
layout(std430, binding = 1) restrict readonly buffer InputWords { uint input_words[]; };
layout(std430, binding = 2) restrict readonly buffer XWords { uint x_words[]; };
layout(std430, binding = 3) restrict readonly buffer XVectors { XVector x_vectors[]; };
layout(std430, binding = 4) buffer YWords { uint y_words[]; };
layout(std430, binding = 5) writeonly buffer YVectors { YVector y_vectors[]; };
layout(std430, binding = 6) buffer OutputWords { uint output_words[]; };
layout(std430, binding = 7) restrict buffer Scratch { int4 scratch_slots[]; };
layout(location = 0) uniform int launch_records;
layout(location = 1) uniform int launch_first_group;  // A long launch takes several dispatches.
// clang-format on

#define Memory int
#define ScratchWord(slot, word) scratch_slots[slot][word]
#define ScratchWordAt(index) ScratchWord((index) >> 2, (index)&3)
#define SHARED_WORDS(count) shared uint shared_words[count]
#define SharedWordAt(start, offset) shared_words[(start) + (offset)]
#define AddShared(index, value) atomicAdd(shared_words[index], value)

void Barrier() {
  memoryBarrierShared();
  barrier();
}

// With a variable component, a compiler may write back the whole slot.
void StoreScratchWord(int index, int value) {
  if ((index & 3) == 0) scratch_slots[index >> 2].x = value;
  if ((index & 3) == 1) scratch_slots[index >> 2].y = value;
  if ((index & 3) == 2) scratch_slots[index >> 2].z = value;
  if ((index & 3) == 3) scratch_slots[index >> 2].w = value;
}

uint InputWord(Memory memory, int index) { return input_words[index]; }

uint LoadElementBits(Memory memory, int index) {
  return ElementOf(x_words[WordHolding(index, X_BITS)], index, X_BITS);
}

// The bits above the element are ignored. There are no narrow stores, and another lane may own the
// rest of the word.
#define STORE_BITS(words, index, bits, width)                                                    \
  if (width == 32) {                                                                             \
    words[index] = bits;                                                                         \
  } else {                                                                                       \
    atomicAnd(words[WordHolding(index, width)], ~(MaskOf(width) << ShiftOf(index, width)));      \
    atomicOr(words[WordHolding(index, width)], (bits & MaskOf(width)) << ShiftOf(index, width)); \
  }

void StoreElementBits(Memory memory, int index, uint bits) {
  STORE_BITS(y_words, index, bits, Y_BITS);
}

void StoreIndexBits(Memory memory, int index, uint bits) {
  STORE_BITS(output_words, index, bits, INDEX_STORE_BITS);
}

void StoreIndexWords(Memory memory, int index, int2 words) {
  output_words[2 * index] = uint(words.x);
  output_words[2 * index + 1] = uint(words.y);
}

// From shared memory that holds elements of y's type.
#define SharedElementBits(memory, index) \
  ElementOf(shared_words[WordHolding(index, Y_BITS)], index, Y_BITS)

#define ENTRY_POINT                                                         \
  void main() {                                                             \
    RunGroup(0, launch_records, launch_first_group + int(gl_WorkGroupID.x), \
             int(gl_LocalInvocationID.x));                                  \
  }
