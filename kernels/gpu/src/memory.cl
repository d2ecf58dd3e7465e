// A kernel's view of memory, in OpenCL C. memory.glsl has the same names.
//
// OpenCL C has no global buffers, so a function that touches memory takes `Memory memory`.

STRUCT(Memory) {
  global const Record* record_arena;
  global const uint* input_arena;
  global const uint* x_arena;  // The input arena, or scratch within a chain.
  global uint* y_arena;        // The output arena, or scratch.
  global uint* output_arena;
  global int4* scratch_arena;
  local uint* group_memory;
};

#define records (memory.record_arena)
#define x_vectors ((global const XVector*)memory.x_arena)
#define y_vectors ((global YVector*)memory.y_arena)
#define scratch_slots (memory.scratch_arena)
// One word of a slot. Through the slot, a compiler may touch the words that other lanes own too.
#define ScratchWordAt(index) (((global int*)memory.scratch_arena)[index])
#define ScratchWord(slot, word) ScratchWordAt(4 * (slot) + (word))
#define StoreScratchWord(index, value) ScratchWordAt(index) = (value)
#define shared_words (memory.group_memory)

// The start is worked out once for many offsets.
#define SharedWordAt(start, offset) (shared_words + (start))[offset]

#define SHARED_WORDS(count) enum { kSharedWords = count }
#define Barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define AddShared(index, value) atomic_add(shared_words + (index), value)  // Gives the old word.

#define JOIN_TOKENS(a, b) a##b
#define UNSIGNED(bits) JOIN_TOKENS(Bits, bits)
typedef uchar Bits8;
typedef ushort Bits16;
typedef uint Bits32;

FUNCTION uint InputWord(Memory memory, int index) { return memory.input_arena[index]; }

FUNCTION uint LoadElementBits(Memory memory, int index) {
  return ((global const UNSIGNED(X_BITS)*)memory.x_arena)[index];
}

// The bits above the element are ignored.
FUNCTION void StoreElementBits(Memory memory, int index, uint bits) {
  ((global UNSIGNED(Y_BITS)*)memory.y_arena)[index] = bits;
}

FUNCTION void StoreIndexBits(Memory memory, int index, uint bits) {
  ((global UNSIGNED(INDEX_STORE_BITS)*)memory.output_arena)[index] = bits;
}

FUNCTION void StoreIndexWords(Memory memory, int index, int2 words) {
  ((global int2*)memory.output_arena)[index] = words;
}

// From shared memory that holds elements of y's type.
FUNCTION uint SharedElementBits(Memory memory, int index) {
  return ((local const UNSIGNED(Y_BITS)*)memory.group_memory)[index];
}

#ifdef LIMITS_REGISTERS  // A required size would override the limit.
#define REQUIRED_GROUP
#else
#define REQUIRED_GROUP __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#endif

// Two arguments may be one buffer, but never reach the same bytes.
#define ENTRY_POINT                                                                 \
  kernel REQUIRED_GROUP void Launch(                                                \
      global const uint* restrict input_arena, global const uint* restrict x_arena, \
      global uint* restrict y_arena, global uint* restrict output_arena,            \
      global int4* restrict scratch_arena, int record_word, int record_count) {     \
    local uint group_memory[kSharedWords] __attribute__((aligned(16)));             \
    const Memory memory = {(global const Record*)(input_arena + record_word),       \
                           input_arena,                                             \
                           x_arena,                                                 \
                           y_arena,                                                 \
                           output_arena,                                            \
                           scratch_arena,                                           \
                           group_memory};                                           \
    RunGroup(memory, record_count, get_group_id(0), get_local_id(0));               \
  }
