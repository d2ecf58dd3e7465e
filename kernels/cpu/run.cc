#include <algorithm>
#include <variant>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/softmax_layout.h"

namespace opserve::kernels::cpu {
namespace {

// The scratch of each operation, as far as it grows with the tensors, on the widest SIMD target.
int64_t ScratchOf(const Elementwise& /*op*/) { return 0; }
int64_t ScratchOf(const Lookup& /*op*/) { return 0; }

// A row as floats. Long columns go a piece at a time.
int64_t ScratchOf(const Softmax& op) { return op.lines.inner == 1 ? 4 * op.lines.length : 0; }

// A narrow slice and its results, transposed.
int64_t ScratchOf(const FixedPointSoftmax& op) {
  const bool narrow = SoftmaxLayout(op.lines).kind() == SoftmaxLayout::kNarrow;
  return narrow ? 2 * op.lines.length * op.lines.inner : 0;
}

// A block of lines as floats, their results (twice if they are columns), and one line's ranks and
// peaks.
int64_t ScratchOf(const Selection& op) {
  const auto [outer, length, inner] = op.lines;
  const int64_t results = 8 * op.k * (inner > 1 ? 2 : 1);
  const int64_t ranks = 16 * std::min(length, 4 * op.k);
  const int64_t peaks = std::max(length, 8 * op.k);
  return std::min<int64_t>(inner, 16) * (4 * length + results) + ranks + peaks;
}

// Four pixels of a resize; else a window on the whole map, in a block of channels.
int64_t ScratchOf(const Pooling& op) {
  if (op.rule == BinRule::kResize) return op.channels_last ? 16 * op.channels : 0;
  return 4 * std::min<int64_t>(op.channels, 32) * op.cells();
}

// Two stretched rows of a strip, and the cells under one, in all channels.
int64_t ScratchOf(const ResizeArgmax& fused) {
  const Pooling& op = fused.resize;
  const int64_t pixels = std::min<int64_t>(RoundUp(op.pooled_w, 16), 64);
  const int64_t cells = std::min(op.width, pixels * DivideUp(op.width, op.pooled_w) + 1);
  return 8 * op.channels * (pixels + cells);
}

// Each anchor's candidate and rank, and the grid of kept boxes.
int64_t ScratchOf(const Suppression& op) { return 40 * op.anchors + 300 * op.capacity; }

}  // namespace

size_t ScratchBytes(const Stage& stage) {
  if (stage.empty()) return 0;
  const int64_t bytes = std::visit([](const auto& op) { return ScratchOf(op); }, stage.operation);
  return bytes < 1 << 20 ? 0 : bytes;
}

int64_t CountUnits(const Stage& stage) {
  return std::visit([](const auto& op) { return CountUnits(op); }, stage.operation);
}

void Run(const Stage& stage, const Buffers& buffers, Units units) {
  const Operands operands = {{stage.x, buffers.x, stage.before},
                             {stage.y, buffers.y, stage.after},
                             {stage.indices, buffers.indices}};
  std::visit([&](const auto& op) { Run(op, operands, units); }, stage.operation);
}

}  // namespace opserve::kernels::cpu
