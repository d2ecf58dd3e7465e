#include "engine/backends/round.h"

#include <algorithm>
#include <variant>

#include "kernels/arithmetic.h"

namespace opserve {
namespace {

namespace gpu = kernels::gpu;

// Tensors start on a cache line, and so have room for a whole last vector.
constexpr size_t kTensorAlignment = 128;

// OpenGL ES may ask this much of a buffer binding.
constexpr size_t kRecordAlignment = 256;

size_t Padded(size_t bytes) { return RoundUp(bytes, kTensorAlignment); }

gpu::Header HeaderFor(const Piece& piece, const ArenaSizes& at) {
  const kernels::Encoding& x = piece.stage.x;
  const kernels::Encoding& y = piece.stage.y;
  return {.x = static_cast<int>(at.input / SizeOf(x.type)),
          .y = static_cast<int>(at.output / SizeOf(y.type)),
          .table = static_cast<int>((at.input + Padded(piece.x.bytes())) / sizeof(uint32_t)),
          .scratch = static_cast<int>(at.scratch / gpu::kSlotBytes),
          .x_scale = x.scale,
          .x_zero_point = static_cast<float>(x.zero_point),
          .y_scale = y.scale,
          .y_inverse_scale = 1 / y.scale,
          .y_zero_point = static_cast<float>(y.zero_point)};
}

}  // namespace

bool Round::Add(const Job& job, const Piece& piece, size_t max_bytes) {
  gpu::Recipe recipe = gpu::MakeRecipe(piece.stage, group_size_);
  const ArenaSizes after = {sizes_.input + Padded(piece.x.bytes()) + Padded(recipe.table_bytes()),
                            sizes_.output + Padded(piece.y.bytes()),
                            sizes_.scratch + Padded(recipe.scratch_bytes)};
  if (!empty() &&
      std::max({after.input + record_bytes_, after.output, after.scratch}) > max_bytes) {
    return false;
  }

  gpu::Header header = HeaderFor(piece, sizes_);
  for (size_t order = 0; order < recipe.passes.size(); ++order) {
    gpu::Recipe::Pass& pass = recipe.passes[order];
    if (pass.groups == 0) continue;
    Launch& launch = LaunchFor(order, pass.program);
    header.first_group = static_cast<int>(launch.groups);
    launch.groups += pass.groups;
    ++launch.record_count;
    std::visit(
        [&](auto& record) {
          record.header = header;
          const auto bytes = std::as_bytes(std::span(&record, 1));
          launch.records.insert(launch.records.end(), bytes.begin(), bytes.end());
          record_bytes_ += bytes.size();
        },
        pass.record);
  }
  placed_.push_back({&job, &piece, std::move(recipe.tables), sizes_});
  sizes_ = after;
  return true;
}

Round::Launch& Round::LaunchFor(size_t order, const gpu::Program& program) {
  const auto [begin, end] = std::ranges::equal_range(launches_, order, {}, &Launch::order);
  const auto found = std::ranges::find(begin, end, program, &Launch::program);
  return found != end ? *found : *launches_.insert(end, {order, program});
}

void Round::Seal() {
  for (Launch& launch : launches_) {
    launch.record_offset = RoundUp(sizes_.input, kRecordAlignment);
    sizes_.input = launch.record_offset + launch.records.size();
  }
}

void Round::WriteInput(std::byte* arena) const {
  for (const auto& [job, piece, tables, at] : placed_) {
    piece->x.Gather(job->inputs[0].bytes().data(), arena + at.input);
    std::byte* next = arena + at.input + Padded(piece->x.bytes());
    for (const std::span<const std::byte> table : tables) next = std::ranges::copy(table, next).out;
  }
  for (const Launch& launch : launches_)
    std::ranges::copy(launch.records, arena + launch.record_offset);
}

void Round::ReadOutput(const std::byte* arena) const {
  for (const Placed& placed : placed_) {
    placed.piece->y.Scatter(arena + placed.at.output, placed.job->outputs[0].bytes().data());
  }
}

}  // namespace opserve
