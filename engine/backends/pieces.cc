#include "engine/backends/pieces.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <variant>

namespace opserve {
namespace {

using kernels::Stage;

struct Range {
  int64_t begin;
  int64_t size;
};

// A box within the stage's two ways of being cut. What they are depends on the operation:
//   activations   nothing, elements
//   lines         outer slices, inner columns
//   pooling       boxes, channels
//   the others    images, nothing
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
Part WholeOf(const kernels::Pooling& op) { return {{0, op.boxes}, {0, op.channels}}; }
Part WholeOf(const kernels::ResizeArgmax& op) { return {{0, op.resize.boxes}, {0, 1}}; }
Part WholeOf(const kernels::Suppression& op) { return {{0, op.images}, {0, 1}}; }

// Where a part is in x and in the outputs, for elements of a given type.
using Locator = absl::FunctionRef<Region(DataType)>;

Piece MakePiece(const Stage& whole, kernels::Operation part, Locator in_x, Locator in_outputs) {
  Piece piece = {{std::move(part), whole.x, whole.y, whole.before, whole.after, whole.indices},
                 in_x(whole.x.type)};
  if (piece.stage.y_bytes() > 0) piece.y = in_outputs(whole.y.type);
  if (whole.indices) piece.indices = in_outputs(*whole.indices);
  return piece;
}

// Items that have `each` elements.
auto Items(Range items, int64_t each) {
  return [=](DataType type) { return Slice(items.begin, items.size, 1, {0, 1}, each, type); };
}

Piece PieceOf(const Stage& stage, OnElements auto op, const Part& part) {
  op.count = part.minor.size;
  return MakePiece(stage, std::move(op), Items(part.minor, 1), Items(part.minor, 1));
}

Piece PieceOf(const Stage& stage, OnLines auto op, const Part& part) {
  const auto lines_of = [&part, inner = op.lines.inner](int64_t length) {
    return [=](DataType type) {
      return Slice(part.major.begin * length, part.major.size * length, inner, part.minor, 1, type);
    };
  };
  const int64_t length = op.lines.length;
  int64_t results = length;
  if constexpr (requires { op.k; }) results = op.k;
  op.lines = {part.major.size, length, part.minor.size};
  return MakePiece(stage, std::move(op), lines_of(length), lines_of(results));
}

// Narrows `op` to some boxes, and the images that they are on.
void KeepBoxes(kernels::Pooling& op, Range boxes) {
  const auto [first, last] =
      std::ranges::minmax(std::span(op.bins->images).subspan(boxes.begin, boxes.size));
  op.first_image = first;
  op.images = last - first + 1;
  op.first_box = boxes.begin;
  op.boxes = boxes.size;
}

Piece PieceOf(const Stage& stage, kernels::Pooling op, const Part& part) {
  const auto maps_of = [&part, channels = op.channels, last = op.channels_last](Range maps,
                                                                                int64_t cells) {
    return [=](DataType type) {
      return last ? Slice(maps.begin * cells, maps.size * cells, channels, part.minor, 1, type)
                  : Slice(maps.begin, maps.size, channels, part.minor, cells, type);
    };
  };
  KeepBoxes(op, part.major);
  op.channels = part.minor.size;
  return MakePiece(stage, op, maps_of({op.first_image, op.images}, op.cells()),
                   maps_of(part.major, op.bins_per_box()));
}

Piece PieceOf(const Stage& stage, kernels::ResizeArgmax op, const Part& part) {
  KeepBoxes(op.resize, part.major);
  return MakePiece(stage, op, Items(part.major, op.resize.channels * op.resize.cells()),
                   Items(part.major, op.resize.bins_per_box()));
}

Piece PieceOf(const Stage& stage, kernels::Suppression op, const Part& part) {
  op.first_image = part.major.begin;
  op.images = part.major.size;
  const int64_t row_length = op.candidates ? 1 : kernels::Suppression::kRowLength;
  return MakePiece(stage, op, Items(part.major, op.anchors * op.fields()),
                   Items(part.major, op.capacity * row_length));
}

class Cutter {
 public:
  Cutter(const Stage& stage, const PieceLimits& limits) : stage_(stage), limits_(limits) {}

  // Adds `part` as pieces, by halving it. False if some of it cannot fit.
  bool Add(const Part& part, std::vector<Piece>& pieces) const {
    Piece piece = Take(part);
    const size_t bytes = ArenaBytes(piece);
    if (bytes > std::min(limits_.preferred_bytes, limits_.overlap_bytes)) {
      const std::optional<Halves> halves = Halve(part, bytes);
      if (halves && (bytes > limits_.preferred_bytes || StaysWhole(halves->first))) {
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

  bool StaysWhole(const Part& part) const {
    const Piece piece = Take(part);
    return piece.x.count == 1 && piece.y.count == 1 && piece.indices.count == 1;
  }

  Piece Take(const Part& part) const {
    return std::visit([&](const auto& op) { return PieceOf(stage_, op, part); }, stage_.operation);
  }

  // The most that the piece takes of any arena.
  size_t ArenaBytes(const Piece& piece) const {
    const auto recipe = kernels::gpu::MakeRecipe(piece.stage, limits_.capacity);
    if (recipe.passes.empty()) return std::numeric_limits<size_t>::max();
    return std::max({piece.x.bytes() + recipe.table_bytes(),
                     piece.y.bytes() + piece.indices.bytes(), recipe.scratch_bytes});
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
  for (size_t run = 0; run < count && length > 0; ++run) {
    std::memcpy(tensor + offset + run * pitch, dense + run * length, length);
  }
}

std::optional<std::vector<Piece>> Cut(const Stage& stage, const PieceLimits& limits) {
  std::vector<Piece> pieces;
  if (stage.empty()) return pieces;
  const Part whole = std::visit([](const auto& op) { return WholeOf(op); }, stage.operation);
  if (!Cutter(stage, limits).Add(whole, pieces)) return std::nullopt;
  return pieces;
}

}  // namespace opserve
