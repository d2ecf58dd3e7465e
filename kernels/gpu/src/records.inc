// What the host tells a kernel about one request. A launch has one record for each request in it,
// so shapes and attribute values are data. Shared by C++, OpenCL C and GLSL ES, which lay these
// structs out alike because every field has four bytes.

// A quad is four neighbouring elements, the unit that a lane loads and stores.
#define kElementwiseQuads 4  // For each lane.
#define kLookupVectors 4     // 16-byte stores for each lane.
#define kSoftmaxQuads 8      // The most that a lane holds in registers.
#define kRoiTileQuads 8      // The most quads of channels for one group.
#define kRoiBinsPerLane 2

// llvmpipe silently ends a shader's loops after 65,535 iterations in all, and display drivers end
// long launches. So a larger bin takes several launches.
#define kRoiCellsPerLaunch 8192

#define kTextureWidth 2048  // The most that every OpenGL ES 3.0 device allows.

// The launches of a softmax.
#define kWholeLines 0
#define kChunkPeaks 1
#define kChunkSums 2
#define kChunkResults 3

STRUCT(Header) {
  int first_group;  // The request's groups follow each other in the launch.
  int x;            // In elements of the input arena, and a multiple of 16 bytes.
  int y;            // The same, in the output arena.
  int table;        // In words of the input arena.
  int scratch;      // In 16-byte slots of the scratch arena.
  float x_scale;
  float x_zero_point;
  float y_scale;
  float y_inverse_scale;
  float y_zero_point;
};

// The table holds the attributes of the steps, or the 256 results for 8-bit input.
STRUCT(ElementwiseRecord) {
  Header header;
  int count;
};

// The table holds the exponentials of the fixed-point softmax.
STRUCT(SoftmaxRecord) {
  Header header;
  int lines;
  int line_length;
  int inner;
  int team_shift;  // A team of 2^team_shift lanes holds one line, or one chunk of it.
  int chunks;      // In a line.
  int quads;       // For each lane.
  float beta;
};

// The table holds each box's image, and then its ranges as RoiBins has them.
STRUCT(RoiRecord) {
  Header header;
  int first_image;
  int images;
  int channels;
  int cells;
  int width;
  int channels_last;
  int tile_shift;  // A tile is 2^tile_shift quads of channels.
  int tiles;
  int boxes;
  int pooled_h;
  int pooled_w;
  int bin_chunks;  // Groups for one box and tile.
  int first_cell;  // The part of each bin for this launch starts here.
  int unfinished;  // Whether another launch follows.
};
