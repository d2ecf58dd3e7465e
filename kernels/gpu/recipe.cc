#include "kernels/gpu/recipe.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/arithmetic.h"

namespace opserve::kernels::gpu {
namespace {

int Narrow(int64_t value) { return static_cast<int>(value); }

int64_t PowerOfTwoFrom(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

int Log2(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

class Planner {
 public:
  Planner(const Stage& stage, int64_t group_size)
      : x_(stage.x.type), y_(stage.y.type), group_size_(group_size) {}

  Recipe operator()(const Elementwise& op) const {
    Recipe recipe;
    Program program = {Kernel::kElementwise, x_, y_};
    for (const ActivationStep& step : op.steps) {
      program.activations.push_back(step.activation);
      recipe.tables.push_back(std::as_bytes(std::span(step.attributes)));
    }
    recipe.passes.push_back({std::move(program),
                             DivideUp(op.count, group_size_ * kElementwiseQuads * 4),
                             ElementwiseRecord{.count = Narrow(op.count)}});
    return recipe;
  }

  Recipe operator()(const Lookup& op) const {
    const auto vector_elements = static_cast<int64_t>(kSlotBytes / SizeOf(y_));
    // The kernel only moves bits, so one program serves all types of a width.
    const DataType bits =
        SizeOf(y_) == 1 ? DataType::kUint8 : (SizeOf(y_) == 2 ? DataType::kInt16 : y_);
    return {.passes = {{{Kernel::kLookup, DataType::kUint8, bits},
                        DivideUp(op.count, group_size_ * kLookupVectors * vector_elements),
                        ElementwiseRecord{.count = Narrow(op.count)}}},
            .tables = {std::span(*op.table)}};
  }

  Recipe operator()(const Softmax& op) const {
    return ForLines(op.log ? Kernel::kLogSoftmax : Kernel::kSoftmax, op.lines, op.beta);
  }

  Recipe operator()(const FixedPointSoftmax& op) const {
    Recipe recipe = ForLines(Kernel::kFixedPointSoftmax, op.lines, 0);
    recipe.tables = {std::as_bytes(std::span(*op.exp))};
    return recipe;
  }

  Recipe operator()(const RoiPool& op) const {
    const int64_t tile_quads =
        std::min<int64_t>(PowerOfTwoFrom(DivideUp(op.channels, 4)), kRoiTileQuads);
    const int64_t tiles = DivideUp(op.channels, 4 * tile_quads);
    const int64_t bin_chunks =
        DivideUp(op.bins_per_box(), group_size_ / tile_quads * kRoiBinsPerLane);
    RoiRecord record = {.first_image = Narrow(op.first_image),
                        .images = Narrow(op.images),
                        .channels = Narrow(op.channels),
                        .cells = Narrow(op.cells()),
                        .width = Narrow(op.width),
                        .channels_last = op.channels_last ? 1 : 0,
                        .tile_shift = Log2(tile_quads),
                        .tiles = Narrow(tiles),
                        .boxes = Narrow(op.boxes),
                        .pooled_h = Narrow(op.pooled_h),
                        .pooled_w = Narrow(op.pooled_w),
                        .bin_chunks = Narrow(bin_chunks)};

    Recipe recipe;
    recipe.tables = {std::as_bytes(std::span(op.bins->images).subspan(op.first_box, op.boxes)),
                     std::as_bytes(std::span(op.Rows(0), op.boxes * (op.pooled_h + op.pooled_w)))};
    int64_t slots = op.images * op.cells() * tiles * tile_quads;
    recipe.passes.push_back({{Kernel::kRoiTiles, x_}, DivideUp(slots, group_size_), record});

    const int64_t launches =
        std::max<int64_t>(DivideUp(op.bins->largest_bin, kRoiCellsPerLaunch), 1);
    for (int64_t launch = 0; launch < launches; ++launch) {
      record.first_cell = Narrow(launch * kRoiCellsPerLaunch);
      record.unfinished = launch + 1 < launches ? 1 : 0;
      recipe.passes.push_back(
          {{.kernel = Kernel::kRoiPool, .y = y_}, tiles * op.boxes * bin_chunks, record});
    }
    if (launches > 1) slots += op.boxes * op.bins_per_box() * tiles * tile_quads;  // Maxima so far.
    recipe.scratch_bytes = slots * kSlotBytes;
    return recipe;
  }

 private:
  Recipe ForLines(Kernel kernel, const Lines& lines, float beta) const {
    const bool columns = lines.inner > 1;
    // Rows start anywhere in a quad, unless their length rules that out.
    const int64_t skew = columns || lines.length % 4 == 0 ? 0 : 2 + lines.length % 2;
    const int64_t line_quads = DivideUp(lines.length + skew, 4);

    // Eight lanes side by side fill a 32-byte memory transaction. For rows they are a team; for
    // columns they belong to neighbouring teams.
    constexpr int64_t kSideBySide = 8;
    const int64_t smallest =
        columns ? 1 : std::min(PowerOfTwoFrom(DivideUp(line_quads, 2)), kSideBySide);
    const int64_t largest = group_size_ / std::min(PowerOfTwoFrom(lines.inner), kSideBySide);
    const int64_t team =
        std::clamp(PowerOfTwoFrom(DivideUp(line_quads, kSoftmaxQuads)), smallest, largest);
    const int64_t chunks = DivideUp(line_quads, team * kSoftmaxQuads);

    const SoftmaxRecord record = {
        .lines = Narrow(lines.count()),
        .line_length = Narrow(lines.length),
        .inner = Narrow(lines.inner),
        .team_shift = Log2(team),
        .chunks = Narrow(chunks),
        .quads = Narrow(std::min<int64_t>(DivideUp(line_quads, team), kSoftmaxQuads)),
        .beta = beta};
    Recipe recipe;
    const auto add = [&](uint8_t pass) {
      recipe.passes.push_back({{kernel, x_, y_, columns, pass},
                               DivideUp(lines.count(), group_size_ / team) * chunks,
                               record});
    };
    if (chunks == 1) {
      add(kWholeLines);
    } else {
      for (const uint8_t pass : {kChunkPeaks, kChunkSums, kChunkResults}) add(pass);
      recipe.scratch_bytes = lines.count() * chunks * kSlotBytes;
    }
    return recipe;
  }

  DataType x_;
  DataType y_;
  int64_t group_size_;
};

}  // namespace

size_t Recipe::table_bytes() const {
  size_t total = 0;
  for (const std::span<const std::byte> table : tables) total += table.size();
  return total;
}

Recipe MakeRecipe(const Stage& stage, int group_size) {
  return std::visit(Planner(stage, group_size), stage.operation);
}

}  // namespace opserve::kernels::gpu
