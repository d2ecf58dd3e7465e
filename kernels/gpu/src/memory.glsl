// A kernel's view of memory, in GLSL ES 3.10. memory.cl has the same names.
//
// There are no pointers, so the input and output arenas are each bound twice: as words and as
// vectors. Memory is empty here; only OpenCL needs it.

// clang-format off
layout(local_size_x = GROUP_SIZE) in;
layout(std430, binding = 0) restrict readonly buffer Records { Record records[]; };
layout(std430, binding = 1) restrict readonly buffer InputWords { uint input_words[]; };
layout(std430, binding = 2) restrict readonly buffer InputVectors { XVector x_vectors[]; };
layout(std430, binding = 3) buffer OutputWords { uint output_words[]; };
layout(std430, binding = 4) writeonly buffer OutputVectors { YVector y_vectors[]; };
layout(std430, binding = 5) restrict buffer Scratch { int4 scratch_slots[]; };
layout(location = 0) uniform int launch_records;
layout(location = 1) uniform int launch_first_group;  // A long launch takes several dispatches.
// clang-format on

#define Memory int
#define SHARED_WORDS(count) shared uint shared_words[count]

void Barrier() {
  memoryBarrierShared();
  barrier();
}

uint InputWord(Memory memory, int index) { return input_words[index]; }

uint LoadElementBits(Memory memory, int index) {
  return ElementOf(input_words[WordHolding(index, X_BITS)], index, X_BITS);
}

// The bits above the element are ignored. There are no narrow stores, and another lane may own the
// rest of the word.
void StoreElementBits(Memory memory, int index, uint bits) {
#if Y_BITS == 32
  output_words[index] = bits;
#else
  int word = WordHolding(index, Y_BITS);
  atomicAnd(output_words[word], ~(MaskOf(Y_BITS) << ShiftOf(index, Y_BITS)));
  atomicOr(output_words[word], (bits & MaskOf(Y_BITS)) << ShiftOf(index, Y_BITS));
#endif
}

// From shared memory that holds elements of y's type.
#define SharedElementBits(memory, index) \
  ElementOf(shared_words[WordHolding(index, Y_BITS)], index, Y_BITS)

#define ENTRY_POINT                                                         \
  void main() {                                                             \
    RunGroup(0, launch_records, launch_first_group + int(gl_WorkGroupID.x), \
             int(gl_LocalInvocationID.x));                                  \
  }
