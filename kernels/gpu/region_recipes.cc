// Recipes for the operations on boxes: pooling and suppression.
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/gpu/planner.h"

namespace opserve::kernels::gpu {
namespace {

constexpr int64_t kTileQuads = 16;
constexpr double kWindowsFrom = 6;  // Cells in a bin.

constexpr uint8_t kMostBandRows = kSorterEntries / kSmallGroup;
constexpr int64_t kMostParts = 32;
constexpr int64_t kLeastCellsInAPart = 8;

// A part of more blocks takes several launches. An average has fewer, since a float32 sum drifts.
constexpr int64_t kMostBlocksInAMaximum = 4096;
constexpr int64_t kMostBlocksInAnAverage = 512;

// Reading x in place costs about four loads for each one from a tile. Making tiles costs a launch
// and a trip through the whole map.
bool PaysToTile(const Pooling& op, const Capacity& capacity) {
  const auto channels = static_cast<double>(op.channels);
  const double share = static_cast<double>(op.boxes) / static_cast<double>(op.bins->images.size());
  return share * op.bins->cells * channels >
         static_cast<double>(capacity.large()) +
             2 * static_cast<double>(op.images * op.cells()) * channels;
}

// Windows halve the loads along each side of a bin, and double the tiles.
bool PaysToMakeWindows(const Pooling& op) {
  const auto bins = static_cast<double>(std::ssize(op.bins->images) * op.bins_per_box());
  return !op.weighted() && op.bins->cells > kWindowsFrom * bins &&
         op.bins->cells > 8 * static_cast<double>(op.images * op.cells());
}

// Whether each band of this many rows blends no more than kBandCells rows of x.
bool BandsFit(const Pooling& op, int64_t rows) {
  const CellRange* ranges = op.Rows(0);
  const Tap* taps = op.bins->taps.data();
  for (int64_t first = 0; first < op.pooled_h; first += rows) {
    const int64_t last = std::min(first + rows, op.pooled_h) - 1;
    if (taps[ranges[last].end - 1].cell - taps[ranges[first].begin].cell >= kBandCells)
      return false;
  }
  return true;
}

uint8_t BandRows(const Pooling& op, const Capacity& capacity) {
  if (op.boxes * op.channels * op.bins_per_box() < capacity.large()) return 1;
  uint8_t rows = kMostBandRows;
  while (rows > 1 && !BandsFit(op, rows)) --rows;
  return rows;
}

int64_t CountBands(const Pooling& op, int64_t rows) {
  return op.boxes * DivideUp(op.pooled_h, rows) * op.pooled_w;
}

// A quotient rounds to a float above the threshold once it is past the middle between the first
// such float and the one before.
void SetCutoff(const Suppression& op, SuppressionRecord& record) {
  const float below = op.FloatThreshold();
  const double middle = (double{below} + std::nextafter(below, 2.0f)) / 2;
  record.cutoff_exponent = std::ilogb(middle) - 24;
  record.cutoff_significand = static_cast<int>(std::ldexp(middle, -record.cutoff_exponent));
}

int ScoreRank(std::optional<float> threshold) {
  if (!threshold) return std::numeric_limits<int>::min();
  const int magnitude = std::bit_cast<int>(std::abs(*threshold));
  return *threshold < 0 ? -magnitude : magnitude;
}

}  // namespace

RoiRecord Planner::AddBinTables(const Pooling& op) {
  const std::span ranges(op.Rows(0), op.boxes * (op.pooled_h + op.pooled_w));
  recipe_.tables = {std::as_bytes(std::span(op.bins->images).subspan(op.first_box, op.boxes)),
                    std::as_bytes(ranges)};
  if (op.weighted()) {
    const Tap* taps = op.bins->taps.data();
    recipe_.tables.push_back(
        std::as_bytes(std::span(taps + ranges.front().begin, taps + ranges.back().end)));
  }
  return {.first_image = Narrow(op.first_image),
          .images = Narrow(op.images),
          .channels = Narrow(op.channels),
          .cells = Narrow(op.cells()),
          .width = Narrow(op.width),
          .channels_last = op.channels_last ? 1 : 0,
          .boxes = Narrow(op.boxes),
          .pooled_h = Narrow(op.pooled_h),
          .pooled_w = Narrow(op.pooled_w),
          .first_tap = ranges.front().begin};
}

void Planner::operator()(const Pooling& op) {
  if (op.rule == BinRule::kResize) return AddResize(op);
  if (!op.weighted() && op.cells() > kMostRankedCells) return;
  const bool tiled = PaysToTile(op, capacity_);
  const int64_t bins = op.bins_per_box();
  const int64_t channel_quads = DivideUp(op.channels, 4);
  const int64_t lanes = op.boxes * bins * channel_quads;
  const int64_t cells = op.bins->largest_bin;
  // Lanes follow the order in which the cells lie. Those that the device has to spare share large
  // bins, and a box with few bins fills up with channels.
  const int64_t most_quads = PowerOfTwoFrom(channel_quads);
  const int64_t least_quads = tiled || op.channels_last ? std::min(kTileQuads, most_quads) : 1;
  const int64_t parts = PowerOfTwoUpTo(
      std::clamp<int64_t>(std::min(16 * capacity_.busy_lanes / lanes, cells / kLeastCellsInAPart),
                          1, std::min(kMostParts, group_size_ / least_quads)));
  const int64_t tile_quads =
      std::clamp(PowerOfTwoUpTo(group_size_ / (bins * parts)), least_quads, most_quads);
  const int64_t tiles = DivideUp(channel_quads, tile_quads);
  const int64_t lane_bins = parts > 1 ? 1
                                      : std::clamp<int64_t>(lanes / (4 * capacity_.busy_lanes), 1,
                                                            ROI_BINS_PER_LANE(group_size_));
  // An odd number keeps the channels of the results in different banks.
  const int64_t most_bins = group_size_ / (tile_quads * parts) * lane_bins;
  const int64_t group_bins = bins <= most_bins || most_bins < 16 ? most_bins : most_bins - 1;

  RoiRecord record = AddBinTables(op);
  record.tile_shift = Log2(tile_quads);
  record.tiles = Narrow(tiles);
  record.part_shift = Log2(parts);
  record.windows = tiled && PaysToMakeWindows(op) ? 1 : 0;
  record.group_bins = Narrow(group_bins);
  record.bin_chunks = Narrow(DivideUp(bins, group_bins));

  const int64_t plane_slots = tiled ? op.images * op.cells() * tiles * tile_quads : 0;
  int64_t slots = plane_slots << record.windows;
  record.carries = Narrow(slots);
  if (tiled) {
    AddPass(ProgramFor(op.weighted() ? Kernel::kFloatTiles : Kernel::kRankTiles, kLoads),
            op.images * DivideUp(op.cells(), kTileCellsPerLane) * tiles * tile_quads, record);
  }

  Program program =
      ProgramFor(op.weighted() ? Kernel::kRoiAlign : Kernel::kRoiPool, tiled ? kStores : kBoth);
  program.tiled = tiled;
  program.shares_bins = !tiled || parts > 1;
  // Two bounds on the blocks of a bin, whose odd sides count as one cell longer.
  const int64_t blocks = std::min((cells + 1) / 2, (cells + op.height + op.width + 1) / 4);
  const int64_t per_launch = op.weighted() ? kMostBlocksInAnAverage : kMostBlocksInAMaximum;
  const int64_t launches = std::max<int64_t>(DivideUp(blocks, per_launch * parts), 1);
  record.launch_blocks = Narrow(per_launch);
  for (int64_t launch = 0; launch < launches; ++launch) {
    record.first_block = Narrow(launch * per_launch * parts);
    record.unfinished = launch + 1 < launches ? 1 : 0;
    AddGroups(program, tiles * op.boxes * record.bin_chunks, record);
  }
  if (launches > 1) slots += op.boxes * bins * parts * tiles * tile_quads;
  recipe_.scratch_bytes = slots * kSlotBytes;
}

void Planner::AddResize(const Pooling& op) {
  Program program = ProgramFor(Kernel::kResize, kBoth);
  program.band_rows = BandRows(op, capacity_);
  // A band takes some setting up, so a lane keeps many channels unless the device would be idle.
  const int64_t bands = CountBands(op, program.band_rows);
  const int64_t side_by_side = op.channels_last ? std::min<int64_t>(op.channels / 2, 32) : 1;
  const int64_t least =
      std::max({side_by_side, 4 * capacity_.busy_lanes / bands, op.channels / 16, int64_t{1}});
  const int64_t team = PowerOfTwoUpTo(std::min(least, op.channels));
  RoiRecord record = AddBinTables(op);
  record.team_shift = Log2(team);
  AddPass(std::move(program), (op.channels_last ? bands : RoundUp(bands, group_size_)) * team,
          record);
}

void Planner::operator()(const ResizeArgmax& op) {
  const Pooling& resize = op.resize;
  if (resize.channels > kMostChannelsInALoop) return;
  Program program = ProgramFor(Kernel::kResizeArgmax, kBoth);
  // Pixels that are made singly each take a loop of their own.
  program.band_rows =
      resize.channels * kMostBandRows > kMostChannelsInALoop ? 1 : BandRows(resize, capacity_);
  const int64_t bands = CountBands(resize, program.band_rows);
  const int64_t team =
      std::min({PowerOfTwoFrom(2 * capacity_.busy_lanes / bands), PowerOfTwoUpTo(resize.channels),
                group_size_ / kLanesInATransaction});
  RoiRecord record = AddBinTables(resize);
  record.team_shift = Log2(team);
  AddPass(std::move(program), bands * team, record);
}

void Planner::operator()(const Suppression& op) {
  using enum Suppression::Source;
  constexpr int64_t kMostAnchors = 1 << 18;  // The groups in all launches grow with its square.
  if (op.classes > kMostChannelsInALoop || op.anchors > kMostAnchors) return;
  if (op.candidates) recipe_.tables = {std::as_bytes(std::span(*op.candidates))};
  const int64_t runs = DivideUp(op.anchors, group_size_);
  const int64_t panel = runs == 1 ? group_size_ : capacity_.largest_group;
  const int64_t panels = DivideUp(op.anchors, panel);

  // The merges size the scratch, which the first pass's record needs.
  const Runs sorted =
      AddMerges(op.images, {runs, std::min(op.anchors, group_size_)}, op.anchors, 0);
  const int64_t widest = std::min(op.anchors, panel);
  SuppressionRecord record = {
      .head = op.source == kCandidates ? 0 : (op.source == kYoloV5 ? 5 : 8),
      .first_image = Narrow(op.first_image),
      .images = Narrow(op.images),
      .anchors = Narrow(op.anchors),
      .classes = Narrow(op.classes),
      .class_agnostic = op.class_agnostic ? 1 : 0,
      .score_rank = ScoreRank(op.score_threshold),
      .capacity = Narrow(op.capacity),
      .boxes = TakeSlots(2 * op.images * op.anchors),
      .tallies = TakeSlots(op.images * panels),
      .masks = TakeSlots(DivideUp(op.images * widest * DivideUp(widest, 32), 4)),
      .entries = Narrow(sorted.slot),
      .line_entries = Narrow(sorted.length),
      .panels = Narrow(panels)};
  SetCutoff(op, record);
  AddGroups(ProgramFor(Kernel::kCandidates, kLoads), op.images * runs, record);
  std::rotate(recipe_.passes.begin(), recipe_.passes.end() - 1, recipe_.passes.end());

  Program settle = ProgramFor(Kernel::kSettle, kStores);
  settle.group_size = Narrow(panel);
  for (; record.panel < panels; ++record.panel) {
    const int64_t first = record.panel * panel;
    const int64_t size = std::min(op.anchors - first, panel);
    record.first_box = Narrow(first);
    record.panel_size = Narrow(size);
    record.kept_words = Narrow(DivideUp(std::min(first, op.capacity), 32));
    AddGroups(ProgramFor(Kernel::kRivals, kNoHooks),
              op.images * DivideUp(size, group_size_) * (record.kept_words + DivideUp(size, 32)),
              record);
    AddGroups(settle, op.images, record);
  }
}

}  // namespace opserve::kernels::gpu
