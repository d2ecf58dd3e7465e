// Recipes for the operations on lines: the softmaxes and selection.
#include <cmath>

#include "kernels/gpu/planner.h"
#include "kernels/gpu/teams.h"

namespace opserve::kernels::gpu {
namespace {

constexpr int64_t kLongestShortRow = 64;
constexpr int64_t kByteQuads = 16;
constexpr int64_t kMostChunksForALane = 4;

// For softmax_lone.inc: a lane's quads in one trip, and in all.
constexpr int64_t kLoneQuads = 4;
constexpr int64_t kMostLoneQuads = 40;

// Past these, counting in select_few.inc costs more than a histogram and a sort.
constexpr int64_t kMostOfFew = 64;
constexpr int64_t kComparisonsInASort = 64;  // What one costs for each element.

// A group of select_many.inc goes through its chunk in trips.
constexpr int64_t kQuadsInATrip = 2;
constexpr int64_t kLeastTrips = 6;
constexpr int64_t kMostTrips = 32;
constexpr int64_t kLeastColumnsToTranspose = 4;

// Whether x is integers that no activation, overflow or underflow can reorder or tie.
bool CodesAreInOrder(const Stage& stage) {
  return IsInteger(stage.x.type) && stage.before.empty() && std::isnormal(stage.x.scale) &&
         std::isfinite(stage.x.scale * 65536);
}

LineRecord SelectionRecord(const Selection& op, const Teams& teams) {
  LineRecord record = teams.Record();
  record.beta = op.beta;
  record.k = Narrow(op.k);
  record.flip = op.largest ? 0 : -1;
  return record;
}

}  // namespace

void Planner::operator()(const Softmax& op) {
  if (TryLoneSoftmax(op)) return;
  AddSoftmax(op.log ? Kernel::kLogSoftmax : Kernel::kSoftmax, op.lines, op.beta);
}

bool Planner::TryLoneSoftmax(const Softmax& op) {
  Teams teams(op.lines, capacity_, capacity_.largest_group);
  teams.Resize(teams.group_size);
  if (teams.layout != kRows || teams.quads <= teams.most_quads || teams.quads > kMostLoneQuads)
    return false;
  teams.quads = kLoneQuads;
  teams.Fill();
  LineRecord record = teams.Record();
  record.beta = op.beta;
  const int64_t groups_for_a_row = capacity_.compute_units() / op.lines.count();
  record.chunks = Narrow(std::clamp<int64_t>(groups_for_a_row, 1, teams.chunks()));
  Program program = ProgramFor(Kernel::kLoneSoftmax, kBoth);
  program.values = op.log ? Selection::Values::kLogSoftmax : Selection::Values::kSoftmax;
  AddGroups(teams.Shape(program, kChunkResults), teams.groups() * record.chunks, record);
  return true;
}

void Planner::operator()(const FixedPointSoftmax& op) {
  AddSoftmax(Kernel::kFixedPointSoftmax, op.lines, 0);
  recipe_.tables = {std::as_bytes(std::span(*op.exp))};
}

void Planner::AddSoftmax(Kernel kernel, const Lines& lines, float beta) {
  Teams teams(lines, capacity_, group_size_);
  if (teams.layout == kRows && lines.count() >= capacity_.busy_lanes &&
      lines.length <= kLongestShortRow) {
    teams.layout = kShortRows;
    teams.most_quads = 4;
    teams.group_size = std::min<int64_t>(group_size_, kSmallGroup);
  } else if (teams.layout == kRows && kernel == Kernel::kFixedPointSoftmax && teams.large() &&
             teams.line_quads() <= kByteQuads * group_size_) {
    teams.most_quads = kByteQuads;  // Bytes move so fast that a lane's fixed costs matter.
  }
  teams.Fit(teams.layout == kRows ? kLanesInATransaction : 1);
  if (teams.large() || teams.chunks() > 1) teams.Fill();

  LineRecord record = teams.Record();
  record.beta = beta;
  const auto add = [&](uint8_t pass, Hooks hooks) {
    AddGroups(teams.Shape(ProgramFor(kernel, hooks), pass), teams.groups() * record.chunks, record);
  };
  if (record.chunks == 1) return add(kWholeLines, kBoth);
  const auto add_and_total = [&](uint8_t pass) {
    add(pass, kLoads);
    if (record.chunks <= kMostChunksForALane * teams.size) return;
    record.totalled = 0;
    AddGroups(teams.Shape(ProgramFor(kernel, kNoHooks), kLineTotals), teams.groups(), record);
    record.totalled = 1;
  };
  if (kernel == Kernel::kFixedPointSoftmax) add_and_total(kChunkPeaks);
  add_and_total(kChunkSums);
  add(kChunkResults, kBoth);
  recipe_.scratch_bytes = lines.count() * (record.chunks + 1) * kSlotBytes;
}

void Planner::operator()(const Selection& op) {
  if (op.k == 1) return AddSelectBest(op);
  if (!TrySelectFew(op)) AddSelectMany(op);
}

Program Planner::ProgramFor(Kernel kernel, const Selection& op) const {
  Program program = ProgramFor(kernel, kBoth);
  program.values = op.values;
  return program;
}

void Planner::AddSelectBest(const Selection& op) {
  Teams teams(op.lines, capacity_, group_size_);
  teams.Fit(1);
  if (teams.large() || teams.chunks() > 1) {
    teams = Teams(op.lines, capacity_, group_size_);
    teams.Stream();
  }
  LineRecord record = SelectionRecord(op, teams);
  const Program program = ProgramFor(Kernel::kSelectBest, op);
  if (record.chunks == 1)
    return AddGroups(teams.Shape(program, kWholeLines), teams.groups(), record);
  AddGroups(teams.Shape(program, kChunkResults), teams.groups() * record.chunks, record);

  // A line's chunks lie side by side in scratch, whatever the layout of x.
  Teams totals({op.lines.count(), record.chunks, 1}, capacity_, group_size_);
  totals.size = std::min(PowerOfTwoFrom(record.chunks), group_size_);
  record.team_shift = Log2(totals.size);
  AddGroups(totals.Shape(program, kLineTotals), totals.groups(), record);
  recipe_.scratch_bytes = op.lines.count() * record.chunks * kSlotBytes;
}

bool Planner::TrySelectFew(const Selection& op) {
  if (op.k > kMostOfFew) return false;
  // Counting grows with the square of a team, so this takes the smallest that will do.
  Teams teams(op.lines, capacity_, group_size_);
  for (int64_t lanes = 1; lanes <= group_size_; lanes *= 2) {
    teams.Resize(lanes);
    const int64_t most_entries = std::min(op.lines.length, 4 * teams.quads * (op.k - 1) + 4);
    const bool fits =
        teams.quads <= teams.most_quads && most_entries <= kSorterEntries / group_size_ * lanes;
    if (!fits || 2 * lanes < std::min(3 * op.k, op.lines.length)) continue;

    // With too few quads to choose among, the cutoff lets the whole line through.
    const int64_t entries = 2 * teams.line_quads() < 3 * op.k ? op.lines.length : 3 * op.k / 2;
    if (lanes * lanes + entries * entries > kComparisonsInASort * (op.lines.length + 32)) break;
    if (teams.large()) teams.Fill();
    AddGroups(teams.Shape(ProgramFor(Kernel::kSelectFew, op), kWholeLines), teams.groups(),
              SelectionRecord(op, teams));
    return true;
  }
  return false;
}

void Planner::AddSelectMany(const Selection& op) {
  Teams teams(op.lines, capacity_, group_size_);
  if (op.lines.inner >= kLeastColumnsToTranspose && teams.large()) teams.layout = kTransposed;
  if (op.k > kSorterEntries) {
    // Too many to sort at once. So chunks are as long as can be sorted, and give all that they
    // have.
    teams.size = group_size_;
    teams.quads = kSorterEntries / 4 / group_size_;
  } else {
    const bool long_lines = op.lines.length > 32 * group_size_;
    const bool few_long_sorts =
        op.k > group_size_ && op.lines.count() * group_size_ < capacity_.busy_lanes;
    if (long_lines || few_long_sorts) {
      // Small groups fill each other's waits, if there are enough of them.
      teams.group_size =
          std::clamp<int64_t>(PowerOfTwoUpTo(4 * capacity_.busy_lanes / op.lines.count()),
                              group_size_, capacity_.largest_group);
    } else if (teams.large()) {
      // A sort has work for a lane for every four entries. A longer line may need a histogram.
      const int64_t least = op.lines.length <= group_size_ ? 32 : kSections;
      teams.group_size = std::clamp(PowerOfTwoFrom(op.lines.length) / 4, least, group_size_);
    }
    teams.size = teams.group_size;
    teams.quads = teams.line_quads() <= teams.size ? 1 : kQuadsInATrip;

    // Chunks cost merges, so they are for very long lines, or for a device that would be idle.
    const int64_t line_trips = DivideUp(teams.line_quads(), teams.size * teams.quads);
    const int64_t busy_groups = capacity_.compute_units() * 3 / 4 + 1;
    const int64_t most_trips =
        std::clamp(op.lines.count() * line_trips / busy_groups, kLeastTrips, kMostTrips);
    teams.trips = DivideUp(line_trips, DivideUp(line_trips, most_trips));
  }
  teams.Fill();

  LineRecord record = SelectionRecord(op, teams);
  record.k = Narrow(std::min<int64_t>(op.k, kSorterEntries));
  // Another histogram reads the chunk again, so a longer one makes a larger sort worth while.
  const int64_t chunk = 4 * teams.size * teams.quads * teams.trips;
  record.sort_limit = Narrow(
      std::min<int64_t>(std::max({op.k + op.k / 2, chunk / 64, group_size_}), kSorterEntries));

  // The merges size the scratch, which the records before them need.
  const float beta = op.values > Selection::Values::kPlain ? op.beta : 0;
  if (record.chunks > 1) {
    const Runs merged = AddMerges(op.lines.count(), {record.chunks, record.k}, op.k, beta);
    record.entries = Narrow(merged.slot);
  }
  const auto merges = std::ssize(recipe_.passes);
  if (teams.layout == kTransposed) AddTranspose(op.lines, record);
  Program program = ProgramFor(Kernel::kSelectMany, op);
  program.ranks_codes = teams.layout != kTransposed && CodesAreInOrder(stage_);
  AddGroups(teams.Shape(program, kChunkResults), teams.groups() * record.chunks, record);
  std::ranges::rotate(recipe_.passes, recipe_.passes.begin() + merges);
  if (record.chunks == 1) return;

  record.k = Narrow(op.k);
  AddPass(ProgramFor(Kernel::kSelectMerged, op), op.lines.count() * op.k, record);
}

void Planner::AddTranspose(const Lines& lines, LineRecord& reader) {
  Teams teams(lines, capacity_, group_size_);
  teams.size = group_size_ / kLanesInATransaction;
  teams.quads = 4;
  teams.Fill();
  LineRecord record = teams.Record();
  record.row_slots = reader.row_slots = Narrow(RoundUp<int64_t>(teams.line_quads(), 2));
  record.rows = reader.rows = TakeSlots(lines.count() * record.row_slots);
  AddGroups(teams.Shape(ProgramFor(Kernel::kTranspose, kLoads), kChunkResults),
            teams.groups() * record.chunks, record);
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
    AddPass(ProgramFor(Kernel::kMerge, kNoHooks), lines * 2 * next.count * runs.length,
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
