#include <variant>

#include "kernels/cpu/kernels.h"

namespace opserve::kernels::cpu {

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
