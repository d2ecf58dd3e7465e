#include <algorithm>
#include <type_traits>
#include <variant>

#include "kernels/cpu/kernels.h"

namespace opserve::kernels::cpu {

size_t ScratchBytes(const Stage& stage) {
  const auto for_lines = [&]<typename Op>(const Op& op) -> size_t {
    if constexpr (requires { op.lines; }) {
      constexpr int64_t kLongLine = 1 << 18;
      const size_t each = std::is_same_v<Op, Selection> ? 12 : 4;
      if (op.lines.length > kLongLine && !stage.empty())
        return each * op.lines.length * std::min<int64_t>(op.lines.inner, 16);
    }
    return 0;
  };
  return std::visit(for_lines, stage.operation);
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
