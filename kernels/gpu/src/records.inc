// What the host tells a kernel about one request. A launch has one record for each request in it,
// so shapes and attribute values are data. Shared by C++, OpenCL C and GLSL ES, which lay these
// structs out alike because every field has four bytes.

// A quad is four neighbouring elements, the unit that a lane loads and stores.
#define kLookupVectors 4  // 16-byte stores for each lane.
#define kBandCells 3      // Rows of x that a band of a resize can blend.

// The sizes of groups, and what their shared memory holds. Every kernel fits 16 KiB in groups up to
// kSmallGroup, and 32 KiB in larger ones.
#define kUsualGroup 256
#define kSmallGroup 128
#define kSorterEntries 1024
#define kSections 64  // Of a histogram. A lane adds up each.
#define kTileCellsPerLane 4
#define ROI_BINS_PER_LANE(group_size) ((group_size) > kSmallGroup ? 4 : 7)
// Two words for each lane's reductions, and for short rows four quads with their gaps.
#define kLineWords ((2 + (LAYOUT == kShortRows ? 17 : 0)) * GROUP_SIZE)

// llvmpipe silently ends a shader's loops after 65,535 iterations in all, and display drivers end
// long launches. So no loop is longer than a planner has allowed for.
#define kMostChannelsInALoop 16384
#define kMostRankedCells 0x800000  // See bin_maximum.inc.

#define kTextureWidth 2048  // The most that every OpenGL ES 3.0 device allows.

// How lines lie in memory, and reach their lanes.
#define kRows 0
#define kColumns 1
#define kShortRows 2
#define kTransposed 3  // Columns that transpose.inc has left in scratch, as rows of floats.

// What a kernel on lines knows of its lanes' quads.
#define kLoose 0  // A lane holds as many as the record says.
#define kFull 1   // It holds LANE_QUADS, so there are no branches between them.
#define kTight 2  // Also, only its last can reach the line's end.

// The launches of the kernels on lines.
#define kWholeLines 0
#define kChunkPeaks 1
#define kChunkSums 2
#define kChunkResults 3
#define kLineTotals 4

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
  int quads;       // That a lane holds at once.
  int trips;       // How often it loads that many. Only selections take more than one.
  int totalled;    // 1 if a launch has added up the chunks of a softmax.
  float beta;
  int k;           // For a selection: how many to take from each chunk.
  int flip;        // See SelectionRank.
  int sort_limit;  // A selection narrows its candidates down to this many, and sorts them.
  int entries;     // Where the lines' merged entries are, as a distance from header.scratch.
  int rows;        // The same for kTransposed lines,
  int row_slots;   // and the slots that each takes.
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
  int boxes;         // These four are distances from header.scratch: two slots for each anchor,
  int tallies;       // one for each panel,
  int masks;         // the current panel's rivalries,
  int entries;       // and the sorted entries,
  int line_entries;  // of which each image has this many.
  int panels;
  int panel;       // The one that this launch is for,
  int first_box;   // where it starts in the sorted entries,
  int panel_size;  // and how many it has.
  int kept_words;  // Enough words for a bit for each box that earlier panels can have kept.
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
  int boxes;
  int pooled_h;
  int pooled_w;
  int first_tap;
  int tile_shift;  // A tile is 2^tile_shift quads of channels.
  int tiles;
  int windows;        // 1 if a tile has a second plane, with the maximum of each 2 by 2 cells.
  int group_bins;     // The bins of one box and tile that a group takes,
  int bin_chunks;     // and the groups that this makes.
  int part_shift;     // 2^part_shift lanes share a bin, and take its blocks in turn.
  int first_block;    // This launch starts here in each bin,
  int launch_blocks;  // and a lane takes this many.
  int unfinished;     // Whether another launch follows,
  int carries;     // and where the results so far wait for it, as a distance from header.scratch.
  int team_shift;  // In a resize, 2^team_shift lanes share the channels of a pixel.
};
