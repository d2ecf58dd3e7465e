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

// Takes room at the end of an arena, and returns where it starts.
size_t Take(size_t& arena, size_t bytes) {
  return std::exchange(arena, arena + RoundUp(bytes, kTensorAlignment));
}

int InUnits(size_t bytes, size_t unit) { return static_cast<int>(bytes / unit); }

}  // namespace

size_t Route::AddStaged(size_t offset, size_t bytes) {
  const size_t place = offset - skipped_;
  if (bytes == 0) return place;
  if (transfers_.empty() || transfers_.back().direct != nullptr) {
    transfers_.push_back({offset, 0, nullptr, place});
  }
  transfers_.back().bytes = offset + bytes - transfers_.back().offset;
  staged_bytes_ = place + bytes;
  return place;
}

void Route::AddDirect(size_t offset, size_t bytes, const std::byte* host) {
  transfers_.push_back({offset, bytes, const_cast<std::byte*>(host)});
  skipped_ += RoundUp(bytes, kTensorAlignment);
}

bool Round::Add(std::span<const Link> chain, size_t max_bytes) {
  const size_t first = placed_.size();
  ArenaSizes sizes = sizes_;
  for (const Link& link : chain) {
    const Piece& piece = *link.piece;
    Placed placed = {link, gpu::MakeRecipe(piece.stage, capacity_), &link != &chain.front(),
                     &link != &chain.back()};
    placed.x = placed.x_in_scratch ? placed_.back().y + piece.x.offset
                                   : Take(sizes.input, piece.x.bytes());
    placed.tables = Take(sizes.input, placed.recipe.table_bytes());
    placed.y = Take(placed.y_in_scratch ? sizes.scratch : sizes.output, piece.y.bytes());
    placed.indices = Take(sizes.output, piece.indices.bytes());
    placed.scratch = Take(sizes.scratch, placed.recipe.scratch_bytes);
    placed_.push_back(std::move(placed));
  }
  if (first > 0 && std::max(sizes.largest(), sizes.input + record_bytes_) > max_bytes) {
    placed_.erase(placed_.begin() + static_cast<ptrdiff_t>(first), placed_.end());
    return false;
  }
  sizes_ = sizes;
  for (size_t stage = 0; stage < chain.size(); ++stage) AddLaunches(stage, placed_[first + stage]);
  return true;
}

void Round::AddLaunches(size_t stage_index, const Placed& placed) {
  const kernels::Stage& stage = placed.link.piece->stage;
  const gpu::Recipe& recipe = placed.recipe;
  gpu::Header header = {
      .x = InUnits(placed.x, SizeOf(stage.x.type)),
      .y = InUnits(placed.y, SizeOf(stage.y.type)),
      .indices = InUnits(placed.indices, SizeOf(stage.indices.value_or(DataType::kUint8))),
      .before = InUnits(placed.tables + recipe.before_offset, sizeof(uint32_t)),
      .after = InUnits(placed.tables + recipe.after_offset, sizeof(uint32_t)),
      .table = InUnits(placed.tables, sizeof(uint32_t)),
      .scratch = InUnits(placed.scratch, gpu::kSlotBytes),
      .x_scale = stage.x.scale,
      .x_zero_point = static_cast<float>(stage.x.zero_point),
      .y_scale = stage.y.scale,
      .y_inverse_scale = 1 / stage.y.scale,
      .y_zero_point = static_cast<float>(stage.y.zero_point)};

  for (size_t pass_index = 0; pass_index < recipe.passes.size(); ++pass_index) {
    const gpu::Recipe::Pass& pass = recipe.passes[pass_index];
    if (pass.groups == 0) continue;
    const std::pair order = {stage_index, pass_index};
    const auto [begin, end] = std::ranges::equal_range(launches_, order, {}, &Launch::order);
    auto launch = std::find_if(begin, end, [&](const Launch& other) {
      return other.program == pass.program && other.y_in_scratch == placed.y_in_scratch;
    });
    if (launch == end)
      launch =
          launches_.insert(end, {order, pass.program, placed.x_in_scratch, placed.y_in_scratch});

    header.first_group = static_cast<int>(launch->groups);
    launch->groups += pass.groups;
    ++launch->record_count;
    std::visit(
        [&](auto record) {
          record.header = header;
          const auto bytes = std::as_bytes(std::span(&record, 1));
          launch->records.insert(launch->records.end(), bytes.begin(), bytes.end());
          record_bytes_ += bytes.size();
        },
        pass.record);
  }
}

void Round::Seal() {
  const auto plan = [](Route& route, size_t& place, const Region& region, const std::byte* tensor,
                       bool direct) {
    if (direct) return route.AddDirect(place, region.bytes(), tensor + region.offset);
    place = route.AddStaged(place, region.bytes());
  };
  for (Placed& placed : placed_) {
    const auto& [piece, buffers, direct_x, direct_y, direct_indices] = placed.link;
    if (!placed.x_in_scratch) plan(upload_, placed.x, piece->x, buffers.x, direct_x);
    placed.tables = upload_.AddStaged(placed.tables, placed.recipe.table_bytes());
    if (!placed.y_in_scratch) plan(download_, placed.y, piece->y, buffers.y, direct_y);
    plan(download_, placed.indices, piece->indices, buffers.indices, direct_indices);
  }
  for (Launch& launch : launches_) {
    launch.record_offset = RoundUp(sizes_.input, kRecordAlignment);
    launch.staged_offset = upload_.AddStaged(launch.record_offset, launch.records.size());
    sizes_.input = launch.record_offset + launch.records.size();
  }
}

void Round::WriteInput(std::byte* staging) const {
  for (const Placed& placed : placed_) {
    const Link& link = placed.link;
    if (!placed.x_in_scratch && !link.direct_x)
      link.piece->x.Gather(link.buffers.x, staging + placed.x);
    std::byte* next = staging + placed.tables;
    for (const std::span<const std::byte> table : placed.recipe.tables)
      next = std::ranges::copy(table, next).out;
  }
  for (const Launch& launch : launches_) {
    std::ranges::copy(launch.records, staging + launch.staged_offset);
  }
}

void Round::ReadOutput(const std::byte* staging) const {
  for (const Placed& placed : placed_) {
    const auto& [piece, buffers, direct_x, direct_y, direct_indices] = placed.link;
    if (!placed.y_in_scratch && !direct_y && piece->y.bytes() > 0) {
      piece->y.Scatter(staging + placed.y, buffers.y);
    }
    if (!direct_indices && piece->indices.bytes() > 0) {
      piece->indices.Scatter(staging + placed.indices, buffers.indices);
    }
  }
}

}  // namespace opserve
