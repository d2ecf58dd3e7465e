#include "engine/backends/pieces.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <variant>

#include "kernels/gpu/recipe.h"

namespace opserve {
namespace {

using kernels::Stage;

struct Range {
  int64_t begin;
  int64_t size;
};

// A box within the stage's two ways of being cut. What they are depends on the operation:
//   activations   nothing, elements
//   softmax       outer slices, inner columns
//   roi_pool      boxes, channels
struct Part {
  Range major;
  Range minor;
};

// The slice `minor` of the middle axis of [rows, axis, after], from row `first_row` on.
Region Slice(int64_t first_row, int64_t rows, int64_t axis, Range minor, int64_t after,
             DataType type) {
  const size_t unit = after * SizeOf(type);
  const size_t offset = (first_row * axis + minor.begin) * unit;
  if (minor.size == axis) return {offset, rows * axis * unit};
  return {offset, minor.size * unit, static_cast<size_t>(rows), axis * unit};
}

template <typename Op>
concept OnElements = requires(Op op) {
  op.count;
};
template <typename Op>
concept OnLines = requires(Op op) {
  op.lines;
};

Part WholeOf(const OnElements auto& op) { return {{0, 1}, {0, op.count}}; }
Part WholeOf(const OnLines auto& op) { return {{0, op.lines.outer}, {0, op.lines.inner}}; }
Part WholeOf(const kernels::RoiPool& op) { return {{0, op.boxes}, {0, op.channels}}; }

Piece PieceOf(const Stage& stage, OnElements auto op, const Part& part) {
  const auto slice = [&, count = op.count](DataType type) {
    return Slice(0, 1, count, part.minor, 1, type);
  };
  op.count = part.minor.size;
  return {{std::move(op), stage.x, stage.y}, slice(stage.x.type), slice(stage.y.type)};
}

Piece PieceOf(const Stage& stage, OnLines auto op, const Part& part) {
  const auto slice = [&, lines = op.lines](DataType type) {
    return Slice(part.major.begin * lines.length, part.major.size * lines.length, lines.inner,
                 part.minor, 1, type);
  };
  op.lines = {part.major.size, op.lines.length, part.minor.size};
  return {{std::move(op), stage.x, stage.y}, slice(stage.x.type), slice(stage.y.type)};
}

Piece PieceOf(const Stage& stage, kernels::RoiPool op, const Part& part) {
  const auto slice = [&, channels = op.channels, last = op.channels_last](
                         Range items, int64_t cells, DataType type) {
    return last ? Slice(items.begin * cells, items.size * cells, channels, part.minor, 1, type)
                : Slice(items.begin, items.size, channels, part.minor, cells, type);
  };
  op.first_box = part.major.begin;
  op.boxes = part.major.size;
  const auto [first, last] =
      std::ranges::minmax(std::span(op.bins->images).subspan(op.first_box, op.boxes));
  op.first_image = first;
  op.images = last - first + 1;
  const Region x = slice({first, op.images}, op.cells(), stage.x.type);
  const Region y = slice(part.major, op.bins_per_box(), stage.y.type);
  op.channels = part.minor.size;
  return {{std::move(op), stage.x, stage.y}, x, y};
}

class Cutter {
 public:
  Cutter(const Stage& stage, const PieceLimits& limits) : stage_(stage), limits_(limits) {}

  // Adds `part` as pieces, by halving it. False if some of it cannot fit.
  bool Add(const Part& part, std::vector<Piece>& pieces) const {
    Piece piece = Take(part);
    const size_t bytes = ArenaBytes(piece);
    if (bytes > limits_.preferred_bytes) {
      if (const std::optional<Halves> halves = Halve(part, bytes)) {
        return Add(halves->first, pieces) && Add(halves->second, pieces);
      }
    }
    pieces.push_back(std::move(piece));
    return bytes <= limits_.max_bytes;
  }

 private:
  using Halves = std::pair<Part, Part>;

  // The major way comes first, since it keeps regions contiguous. A cut that hardly shrinks the
  // part, as when both halves of the boxes need the whole map, is only for one that must shrink.
  std::optional<Halves> Halve(const Part& part, size_t bytes) const {
    std::optional<Halves> last_resort;
    for (Range Part::*way : {&Part::major, &Part::minor}) {
      const auto [begin, size] = part.*way;
      if (size < 2) continue;
      Halves halves = {part, part};
      halves.first.*way = {begin, size / 2};
      halves.second.*way = {begin + size / 2, size - size / 2};
      const size_t larger =
          std::max(ArenaBytes(Take(halves.first)), ArenaBytes(Take(halves.second)));
      if (larger <= bytes / 4 * 3) return halves;
      if (!last_resort && bytes > limits_.max_bytes) last_resort = halves;
    }
    return last_resort;
  }

  Piece Take(const Part& part) const {
    return std::visit([&](const auto& op) { return PieceOf(stage_, op, part); }, stage_.operation);
  }

  // The most that the piece takes of any arena.
  size_t ArenaBytes(const Piece& piece) const {
    const auto recipe = kernels::gpu::MakeRecipe(piece.stage, limits_.group_size);
    return std::max(
        {piece.x.bytes() + recipe.table_bytes(), piece.y.bytes(), recipe.scratch_bytes});
  }

  const Stage& stage_;
  const PieceLimits& limits_;
};

}  // namespace

void Region::Gather(const std::byte* tensor, std::byte* dense) const {
  for (size_t run = 0; run < count && length > 0; ++run) {
    std::memcpy(dense + run * length, tensor + offset + run * pitch, length);
  }
}

void Region::Scatter(const std::byte* dense, std::byte* tensor) const {
  for (size_t run = 0; run < count; ++run) {
    std::memcpy(tensor + offset + run * pitch, dense + run * length, length);
  }
}

std::optional<std::vector<Piece>> Cut(const Stage& stage, const PieceLimits& limits) {
  std::vector<Piece> pieces;
  if (stage.y_bytes() == 0) return pieces;
  const Part whole = std::visit([](const auto& op) { return WholeOf(op); }, stage.operation);
  if (!Cutter(stage, limits).Add(whole, pieces)) return std::nullopt;
  return pieces;
}

}  // namespace opserve
