#include "kernels/gpu/recipe.h"

#include <utility>

#include "kernels/gpu/planner.h"

namespace opserve::kernels::gpu {
namespace {

auto KindsOf(std::span<const ActivationStep> steps) {
  decltype(Program::before) kinds;
  for (const ActivationStep& step : steps) kinds.push_back(step.activation);
  return kinds;
}

// Returns where in the tables they start.
size_t AddAttributes(std::span<const ActivationStep> steps, Recipe& recipe) {
  const size_t offset = recipe.table_bytes();
  for (const ActivationStep& step : steps)
    recipe.tables.push_back(std::as_bytes(std::span(step.attributes)));
  return offset;
}

// Kernels with many registers and barriers overlap better in small groups, and so do activations.
int GroupSizeFor(const Operation& operation) {
  const auto* pooling = std::get_if<Pooling>(&operation);
  const bool usual =
      std::holds_alternative<Lookup>(operation) || std::holds_alternative<Softmax>(operation) ||
      std::holds_alternative<Suppression>(operation) || (pooling != nullptr && pooling->weighted());
  return usual ? kUsualGroup : kSmallGroup;
}

}  // namespace

Planner::Planner(const Stage& stage, const Capacity& capacity, Recipe& recipe)
    : stage_(stage),
      capacity_(capacity),
      group_size_(std::min(capacity.largest_group, GroupSizeFor(stage.operation))),
      recipe_(recipe) {}

Program Planner::ProgramFor(Kernel kernel, Hooks hooks) const {
  Program program = {kernel, Narrow(group_size_)};
  if ((hooks & kLoads) != 0) {
    program.x = stage_.x.type;
    program.before = KindsOf(stage_.before);
  }
  if ((hooks & kStores) != 0) {
    program.y = stage_.y.type;
    program.after = KindsOf(stage_.after);
    program.index_bits = stage_.indices ? 8 * SizeOf(*stage_.indices) : 0;
  }
  return program;
}

int Planner::TakeSlots(int64_t slots) {
  const size_t first = recipe_.scratch_bytes / kSlotBytes;
  recipe_.scratch_bytes += slots * kSlotBytes;
  return static_cast<int>(first);
}

void Planner::operator()(const Elementwise& op) {
  Program program = ProgramFor(Kernel::kElementwise, kBoth);
  program.before = KindsOf(op.steps);
  // Groups that come and go quickly keep memory busiest. Narrower types have more to compute for
  // their bytes, which more quads in flight hide.
  const bool wide = std::max(SizeOf(program.x), SizeOf(program.y)) == 4;
  program.lane_quads = wide ? 2 : 4;
  const int64_t lanes = DivideUp<int64_t>(op.count, int64_t{4} * program.lane_quads);
  AddPass(std::move(program), lanes, ElementwiseRecord{.count = Narrow(op.count)});
}

void Planner::operator()(const Lookup& op) {
  // The kernel only moves bits, so one program serves all types of a width.
  const size_t size = SizeOf(stage_.y.type);
  const DataType bits =
      size == 1 ? DataType::kUint8 : (size == 2 ? DataType::kInt16 : DataType::kFp32);
  AddPass({Kernel::kLookup, Narrow(group_size_), DataType::kUint8, bits},
          DivideUp(op.count, static_cast<int64_t>(kLookupVectors * kSlotBytes / size)),
          ElementwiseRecord{.count = Narrow(op.count)});
  recipe_.tables = {std::span(*op.table)};
}

size_t Recipe::table_bytes() const {
  size_t total = 0;
  for (const std::span<const std::byte> table : tables) total += table.size();
  return total;
}

Recipe MakeRecipe(const Stage& stage, const Capacity& capacity) {
  Recipe recipe;
  std::visit(Planner(stage, capacity, recipe), stage.operation);
  const auto* elementwise = std::get_if<Elementwise>(&stage.operation);
  recipe.before_offset =
      AddAttributes(elementwise != nullptr ? elementwise->steps : stage.before, recipe);
  recipe.after_offset = AddAttributes(stage.after, recipe);
  return recipe;
}

}  // namespace opserve::kernels::gpu
