// What the host tells a kernel about one request. A launch has one record for each request in it,
// so shapes and attribute values are data. Shared by C++, OpenCL C and GLSL ES, which lay these
// structs out alike because every field has four bytes.

// A quad is four neighbouring elements, the unit that a lane loads and stores.
#define kElementwiseQuads 4  // For each lane.
#define kLookupVectors 4     // 16-byte stores for each lane.
#define kLineQuads 8         // The most that a lane holds in registers.
#define kRoiTileQuads 8      // The most quads of channels for one group.
#define kRoiBinsPerLane 2

// llvmpipe silently ends a shader's loops after 65,535 iterations in all, and display drivers end
// long launches. So a larger bin takes several launches.
#define kRoiCellsPerLaunch 8192
#define kRoiTapsPerLaunch 1024  // Fewer, since a longer float32 sum would drift.
#define kMostChannelsInALoop 16384

#define kTextureWidth 2048  // The most that every OpenGL ES 3.0 device allows.

// The launches of a softmax.
#define kWholeLines 0
#define kChunkPeaks 1
#define kChunkSums 2
#define kChunkResults 3

// The ways to reduce a team's values.
#define kFloatMaximum 0
#define kFloatSum 1
#define kIntMaximum 2
#define kCappedSum 3
#define kFullSum 0x10000000  // The cap: from here on, every 8-bit probability rounds to 0.

STRUCT(Header) {
  int first_group;  // The request's groups follow each other in the launch.
  int x;            // In elements of its arena.
  int y;            // The same.
  int indices;      // In elements of the output arena.
  int before;       // The attributes of the activations on each side,
  int after;        // in words of the input arena.
  int table;        // In words of the input arena.
  int scratch;      // In 16-byte slots of the scratch arena.
  float x_scale;
  float x_zero_point;
  float y_scale;
  float y_inverse_scale;
  float y_zero_point;
};

// The table holds the 256 results for 8-bit input.
STRUCT(ElementwiseRecord) {
  Header header;
  int count;
};

// The table holds the exponentials of the fixed-point softmax.
STRUCT(LineRecord) {
  Header header;
  int lines;
  int line_length;
  int inner;
  int team_shift;  // A team of 2^team_shift lanes holds one line, or one chunk of it.
  int chunks;      // In a line.
  int quads;       // For each lane.
  float beta;
  int k;        // For a selection: how many to take from each chunk.
  int flip;     // See SelectionRank.
  int entries;  // Where a line's sorted entries are in scratch, as a distance from header.scratch.
};

// Merges pairs of sorted runs of entries, each of `run_length`, into runs of `merged_length`.
STRUCT(MergeRecord) {
  Header header;
  int lines;
  int runs;  // In a line.
  int run_length;
  int merged_length;
  int source;  // These two are distances from header.scratch.
  int target;
  float beta;  // 0 unless entries carry a softmax's peak and sum.
};

// The table holds the Candidates of nms.
STRUCT(SuppressionRecord) {
  Header header;
  int head;  // 0 for the table, else YOLO's version.
  int first_image;
  int images;
  int anchors;
  int classes;
  int class_agnostic;
  int score_rank;  // The highest selection rank that does not pass.
  int capacity;
  int boxes;         // These three are distances from header.scratch: two slots for each anchor,
  int tallies;       // one for each block,
  int entries;       // and the sorted entries,
  int line_entries;  // of which each image has this many.
  int blocks;
  int block;  // The one that this launch settles.
  // An IoU rounds to a float above the threshold once it is above this cutoff.
  int cutoff_significand;  // Of 25 bits.
  int cutoff_exponent;
};

// The table holds each box's image, then its ranges as RoiBins has them, then the taps.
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
  int first_tap;
  int bin_chunks;  // Groups for one box and tile.
  int first_cell;  // The part of each bin for this launch starts here.
  int unfinished;  // Whether another launch follows.
};
