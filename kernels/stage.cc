#include "kernels/stage.h"

#include "kernels/arithmetic.h"

namespace opserve::kernels {
namespace {

// Elements of x and y, and the work between them.
struct Size {
  int64_t x;
  int64_t y;
  double work;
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

Size SizeOf(const RoiPool& op) {
  const int64_t x = op.images * op.channels * op.height * op.width;
  const int64_t y = op.boxes * op.channels * op.pooled_h * op.pooled_w;
  // A few channels cost as much as a block of them.
  const double cells_read =
      op.bins ? op.bins->cells * static_cast<double>(RoundUp(op.channels, 32)) : 0;
  return {x, y, static_cast<double>(x + y) + cells_read / 4};
}

Size SizeOf(const Operation& operation) {
  return std::visit([](const auto& op) { return SizeOf(op); }, operation);
}

}  // namespace

size_t Stage::x_bytes() const { return SizeOf(operation).x * opserve::SizeOf(x.type); }
size_t Stage::y_bytes() const { return SizeOf(operation).y * opserve::SizeOf(y.type); }
double Stage::work() const { return SizeOf(operation).work; }

}  // namespace opserve::kernels
