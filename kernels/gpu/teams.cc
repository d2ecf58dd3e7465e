#include "kernels/gpu/teams.h"

#include "kernels/gpu/planner.h"

namespace opserve::kernels::gpu {
namespace {

constexpr int64_t kColumnsAbreast = 32;  // Even bytes then fill a transaction.
constexpr int64_t kMostStreamedTrips = 64;

// What a compute unit gets through in the time of a launch.
constexpr int64_t kRowElementsInALaunch = 200'000;
constexpr int64_t kColumnElementsInALaunch = 40'000;

// The fewest lines that a group should have side by side.
int64_t LeastAbreast(const Lines& lines) {
  return std::min(PowerOfTwoFrom(lines.inner), kLanesInATransaction);
}

}  // namespace

Teams::Teams(const Lines& spread, const Capacity& device, int64_t usual_group)
    : lines(spread),
      capacity(device),
      layout(spread.inner > 1 ? kColumns : kRows),
      group_size(usual_group) {}

int64_t Teams::line_quads() const {
  const int64_t skew = layout != kRows || lines.length % 4 == 0 ? 0 : 2 + lines.length % 2;
  return DivideUp(lines.length + skew, 4);
}

int64_t Teams::chunks() const { return DivideUp(line_quads(), size * quads * trips); }
int64_t Teams::groups() const { return DivideUp(lines.count() * size, group_size); }

void Teams::Fit(int64_t least) {
  const int64_t abreast = LeastAbreast(lines);
  const int64_t needed = PowerOfTwoFrom(DivideUp(line_quads(), most_quads));
  if (needed * abreast <= capacity.largest_group)
    group_size = std::max(group_size, needed * abreast);

  const int64_t largest = group_size / abreast;
  if (needed > largest) {
    size = largest;
    quads = std::clamp<int64_t>(lines.count() * line_quads() / capacity.busy_lanes, 1, most_quads);
    return;
  }
  const int64_t useful = std::min(PowerOfTwoFrom(DivideUp(line_quads(), 2)), largest);
  const int64_t spare = PowerOfTwoFrom(capacity.busy_lanes / lines.count());
  Resize(std::max(needed, std::min(std::max(least, spare), useful)));
}

void Teams::Stream() {
  const int64_t useful = PowerOfTwoFrom(DivideUp(line_quads(), 4));
  const int64_t least = layout == kRows ? kLanesInATransaction : 1;
  const int64_t spare = PowerOfTwoUpTo(4 * capacity.busy_lanes / lines.count());
  const int64_t wanted = std::min(std::max(least, spare), useful);

  // Large groups with few lines abreast are slower, but may save the launch that chunks cost.
  int64_t abreast = LeastAbreast(lines);
  const int64_t waves = DivideUp(DivideUp(lines.count(), abreast), capacity.compute_units());
  const bool brief = waves * abreast * lines.length <=
                     (layout == kRows ? kRowElementsInALaunch : kColumnElementsInALaunch);
  const int64_t usual = std::min(capacity.largest_group, kUsualGroup);
  const int64_t wide = layout == kRows ? 1 : kColumnsAbreast;
  if (brief && wanted * wide > usual) {
    Resize(std::min(wanted, capacity.largest_group / abreast));
  } else {
    abreast = wide;
    size = std::min(wanted, usual / abreast);
    quads = DivideUp(line_quads(), wanted);
  }
  group_size = std::max(group_size, size * abreast);

  if (layout == kColumns && quads > most_quads) most_quads = 4;  // Each takes four loads.
  trips = std::min(DivideUp(quads, most_quads), kMostStreamedTrips);
  quads = std::min(DivideUp(quads, trips), most_quads);
  Fill();
}

void Teams::Resize(int64_t lanes) {
  size = lanes;
  quads = DivideUp(line_quads(), size);
}

void Teams::Fill() {
  const int64_t step = quads > 4 ? PowerOfTwoFrom(quads) / 4 : 1;
  quads = most_quads = RoundUp(quads, step);
  fill = chunks() == 1 && trips == 1 && 4 * (quads - 1) * size <= lines.length ? kTight : kFull;
}

LineRecord Teams::Record() const {
  return {.lines = Narrow(lines.count()),
          .line_length = Narrow(lines.length),
          .inner = Narrow(lines.inner),
          .team_shift = Log2(size),
          .chunks = Narrow(chunks()),
          .quads = Narrow(quads),
          .trips = Narrow(trips)};
}

Program Teams::Shape(Program program, uint8_t pass) const {
  program.group_size = Narrow(group_size);
  program.layout = layout;
  program.lane_quads = static_cast<uint8_t>(most_quads);
  program.fill = fill;
  program.pass = pass;
  return program;
}

}  // namespace opserve::kernels::gpu
