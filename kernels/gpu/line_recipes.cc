// Recipes for the operations on lines: the softmaxes and selection.
#include "kernels/gpu/planner.h"

namespace opserve::kernels::gpu {
namespace {

// A team takes a round for each element that it selects. For more, merging sorts faster.
constexpr int64_t kMostRounds = 64;

struct Teams {
  LineRecord record;
  int64_t lanes;  // In the whole launch.
};

// `alone` gives each chunk to one lane.
Teams Spread(const Lines& lines, int64_t group_size, bool alone = false) {
  const bool columns = lines.inner > 1;
  // Rows start anywhere in a quad, unless their length rules that out.
  const int64_t skew = columns || lines.length % 4 == 0 ? 0 : 2 + lines.length % 2;
  const int64_t line_quads = DivideUp(lines.length + skew, 4);

  // Eight lanes side by side fill a 32-byte memory transaction. For rows they are a team; for
  // columns they belong to neighbouring teams.
  constexpr int64_t kSideBySide = 8;
  const int64_t smallest =
      columns ? 1 : std::min(PowerOfTwoFrom(DivideUp(line_quads, 2)), kSideBySide);
  const int64_t largest = group_size / std::min(PowerOfTwoFrom(lines.inner), kSideBySide);
  const int64_t team =
      alone ? 1 : std::clamp(PowerOfTwoFrom(DivideUp(line_quads, kLineQuads)), smallest, largest);
  const int64_t chunks = DivideUp(line_quads, team * kLineQuads);
  return {{.lines = Narrow(lines.count()),
           .line_length = Narrow(lines.length),
           .inner = Narrow(lines.inner),
           .team_shift = Log2(team),
           .chunks = Narrow(chunks),
           .quads = Narrow(std::min<int64_t>(DivideUp(line_quads, team), kLineQuads))},
          RoundUp(lines.count() * team, group_size) * chunks};
}

}  // namespace

void Planner::operator()(const Softmax& op) {
  AddSoftmax(op.log ? Kernel::kLogSoftmax : Kernel::kSoftmax, op.lines, op.beta);
}

void Planner::operator()(const FixedPointSoftmax& op) {
  AddSoftmax(Kernel::kFixedPointSoftmax, op.lines, 0);
  recipe_.tables = {std::as_bytes(std::span(*op.exp))};
}

void Planner::AddSoftmax(Kernel kernel, const Lines& lines, float beta) {
  Teams teams = Spread(lines, group_size_);
  teams.record.beta = beta;
  const auto add = [&](uint8_t pass, Hooks hooks) {
    Program program = ProgramFor(kernel, hooks);
    program.columns = lines.inner > 1;
    program.pass = pass;
    AddPass(std::move(program), teams.lanes, teams.record);
  };
  if (teams.record.chunks == 1) return add(kWholeLines, kBoth);
  if (kernel == Kernel::kFixedPointSoftmax) add(kChunkPeaks, kLoads);
  add(kChunkSums, kLoads);
  add(kChunkResults, kBoth);
  recipe_.scratch_bytes = lines.count() * teams.record.chunks * kSlotBytes;
}

void Planner::operator()(const Selection& op) {
  const bool alone = op.k > kMostRounds;
  auto [record, lanes] = Spread(op.lines, group_size_, alone);
  record.beta = op.beta;
  record.k = alone ? 4 * kLineQuads : Narrow(op.k);
  record.flip = op.largest ? 0 : -1;
  Program program = ProgramFor(Kernel::kSelect, kBoth);
  program.values = op.values;
  Program select = program;
  select.columns = op.lines.inner > 1;
  select.pass = kChunkResults;
  AddPass(std::move(select), lanes, record);
  if (record.chunks == 1) return;

  const bool normalizes = op.values > Selection::Values::kPlain;
  record.entries = Narrow(
      AddMerges(op.lines.count(), {record.chunks, record.k}, op.k, normalizes ? op.beta : 0).slot);
  record.k = Narrow(op.k);
  program.kernel = Kernel::kSelectMerged;
  AddPass(std::move(program), op.lines.count() * op.k, record);
}

Planner::Runs Planner::AddMerges(int64_t lines, Runs runs, int64_t keep, float beta) {
  const auto merged = [keep](const Runs& from) {
    return Runs{DivideUp(from.count, 2), std::min(2 * from.length, keep)};
  };
  // The levels alternate between two halves of the scratch.
  int64_t half = lines * runs.count * runs.length;
  for (Runs level = runs; level.count > 1;) {
    level = merged(level);
    half = std::max(half, lines * level.count * level.length);
  }
  recipe_.scratch_bytes = 2 * half * kSlotBytes;

  while (runs.count > 1) {
    Runs next = merged(runs);
    next.slot = half - runs.slot;
    AddPass({Kernel::kMerge}, lines * 2 * next.count * runs.length,
            MergeRecord{.lines = Narrow(lines),
                        .runs = Narrow(runs.count),
                        .run_length = Narrow(runs.length),
                        .merged_length = Narrow(next.length),
                        .source = Narrow(runs.slot),
                        .target = Narrow(next.slot),
                        .beta = beta});
    runs = next;
  }
  return runs;
}

}  // namespace opserve::kernels::gpu
