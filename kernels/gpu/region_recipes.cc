// Recipes for the operations on boxes: pooling and suppression.
#include <cmath>
#include <limits>

#include "kernels/gpu/planner.h"

namespace opserve::kernels::gpu {
namespace {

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
  const int64_t tile_quads =
      std::min<int64_t>(PowerOfTwoFrom(DivideUp(op.channels, 4)), kRoiTileQuads);
  const int64_t tiles = DivideUp(op.channels, 4 * tile_quads);
  const int64_t bin_chunks =
      DivideUp(op.bins_per_box(), group_size_ / tile_quads * kRoiBinsPerLane);
  RoiRecord record = AddBinTables(op);
  record.tile_shift = Log2(tile_quads);
  record.tiles = Narrow(tiles);
  record.bin_chunks = Narrow(bin_chunks);

  int64_t slots = op.images * op.cells() * tiles * tile_quads;
  AddPass(ProgramFor(op.weighted() ? Kernel::kFloatTiles : Kernel::kRankTiles, kLoads), slots,
          record);

  const int64_t per_launch = op.weighted() ? kRoiTapsPerLaunch : kRoiCellsPerLaunch;
  const int64_t launches = std::max<int64_t>(DivideUp(op.bins->largest_bin, per_launch), 1);
  for (int64_t launch = 0; launch < launches; ++launch) {
    record.first_cell = Narrow(launch * per_launch);
    record.unfinished = launch + 1 < launches ? 1 : 0;
    AddPass(ProgramFor(op.weighted() ? Kernel::kRoiAlign : Kernel::kRoiPool, kStores),
            tiles * op.boxes * bin_chunks * group_size_, record);
  }
  if (launches > 1) slots += op.boxes * op.bins_per_box() * tiles * tile_quads;  // Results so far.
  recipe_.scratch_bytes = slots * kSlotBytes;
}

void Planner::operator()(const ResizeArgmax& op) {
  if (op.resize.channels > kMostChannelsInALoop) return;
  AddPass(ProgramFor(Kernel::kResizeArgmax, kBoth), op.resize.boxes * op.resize.bins_per_box(),
          AddBinTables(op.resize));
}

void Planner::operator()(const Suppression& op) {
  using enum Suppression::Source;
  constexpr int64_t kMostAnchors = 1 << 18;  // The groups in all launches grow with its square.
  if (op.classes > kMostChannelsInALoop || op.anchors > kMostAnchors) return;
  if (op.candidates) recipe_.tables = {std::as_bytes(std::span(*op.candidates))};
  const int64_t blocks = DivideUp(op.anchors, group_size_);
  const int64_t anchors = op.images * op.anchors;

  // The merges size the scratch, which the first pass's record needs.
  const Runs sorted = AddMerges(op.images, {op.anchors, 1}, op.anchors, 0);
  const auto boxes = static_cast<int64_t>(recipe_.scratch_bytes / kSlotBytes);
  recipe_.scratch_bytes += (2 * anchors + op.images * blocks) * kSlotBytes;
  SuppressionRecord record = {.head = op.source == kCandidates ? 0 : (op.source == kYoloV5 ? 5 : 8),
                              .first_image = Narrow(op.first_image),
                              .images = Narrow(op.images),
                              .anchors = Narrow(op.anchors),
                              .classes = Narrow(op.classes),
                              .class_agnostic = op.class_agnostic ? 1 : 0,
                              .score_rank = ScoreRank(op.score_threshold),
                              .capacity = Narrow(op.capacity),
                              .boxes = Narrow(boxes),
                              .tallies = Narrow(boxes + 2 * anchors),
                              .entries = Narrow(sorted.slot),
                              .line_entries = Narrow(sorted.length),
                              .blocks = Narrow(blocks)};
  SetCutoff(op, record);
  AddPass(ProgramFor(Kernel::kCandidates, kLoads), anchors, record);
  std::rotate(recipe_.passes.begin(), recipe_.passes.end() - 1, recipe_.passes.end());

  for (; record.block < blocks; ++record.block) {
    AddPass(ProgramFor(Kernel::kSuppress, kStores),
            op.images * (blocks - record.block) * group_size_, record);
  }
}

}  // namespace opserve::kernels::gpu
