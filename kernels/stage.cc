#include "kernels/stage.h"

#include <cmath>

#include "kernels/arithmetic.h"

namespace opserve::kernels {
namespace {

// Elements of x, y and the indices, and the work between them.
struct Size {
  int64_t x;
  int64_t y;
  double work;
  int64_t indices = 0;
};

Size SameShape(int64_t count, double work_each) {
  return {count, count, static_cast<double>(count) * work_each};
}

Size SizeOf(const Elementwise& op) {
  return SameShape(op.count, static_cast<double>(op.steps.size()));
}
Size SizeOf(const Lookup& op) { return SameShape(op.count, 1); }
Size SizeOf(const Softmax& op) { return SameShape(op.lines.elements(), 2); }
Size SizeOf(const FixedPointSoftmax& op) { return SameShape(op.lines.elements(), 2); }

Size SizeOf(const Pooling& op) {
  const int64_t x = op.images * op.channels * op.height * op.width;
  const int64_t y = op.boxes * op.channels * op.pooled_h * op.pooled_w;
  // A few channels cost as much as a block of them.
  const double cells_read =
      op.bins ? op.bins->cells * static_cast<double>(RoundUp(op.channels, 32)) : 0;
  return {x, y, static_cast<double>(x + y) + cells_read / 4};
}

Size SizeOf(const Selection& op) {
  const int64_t chosen = op.lines.count() * op.k;
  const double work = 3 * static_cast<double>(op.lines.elements()) +
                      10 * static_cast<double>(chosen) * std::log2(op.k + 1);
  return {op.lines.elements(), op.values == Selection::Values::kNone ? 0 : chosen, work, chosen};
}

Size SizeOf(const ResizeArgmax& op) {
  const Size resized = SizeOf(op.resize);
  return {resized.x, 0, 2 * static_cast<double>(resized.y),
          op.resize.boxes * op.resize.bins_per_box()};
}

Size SizeOf(const Suppression& op) {
  const int64_t x = op.images * op.anchors * op.fields();
  const int64_t results = op.images * op.capacity;
  const double work =
      static_cast<double>(x) + static_cast<double>(op.anchors) * static_cast<double>(results) / 4;
  if (op.source == Suppression::Source::kCandidates) return {x, 0, work, results};
  return {x, results * Suppression::kRowLength, work};
}

Size SizeOf(const Operation& operation) {
  return std::visit([](const auto& op) { return SizeOf(op); }, operation);
}

}  // namespace

float Suppression::FloatThreshold() const {
  const auto nearest = static_cast<float>(iou_threshold);
  return nearest > iou_threshold ? std::nextafter(nearest, 0.0f) : nearest;
}

size_t Stage::x_bytes() const { return SizeOf(operation).x * opserve::SizeOf(x.type); }
size_t Stage::y_bytes() const { return SizeOf(operation).y * opserve::SizeOf(y.type); }

size_t Stage::index_bytes() const {
  return indices ? SizeOf(operation).indices * opserve::SizeOf(*indices) : 0;
}

double Stage::work() const {
  const Size size = SizeOf(operation);
  return size.work + static_cast<double>(size.x) * static_cast<double>(before.size()) +
         static_cast<double>(size.y) * static_cast<double>(after.size());
}

}  // namespace opserve::kernels
