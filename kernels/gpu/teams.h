// Spreads lines over lanes, in the way that src/lines.inc describes.
#pragma once

#include <cstdint>

#include "kernels/gpu/recipe.h"
#include "kernels/stage.h"

namespace opserve::kernels::gpu {

struct Teams {
  Lines lines;
  Capacity capacity;
  uint8_t layout = kRows;
  int64_t group_size = 0;
  int64_t size = 1;        // In lanes.
  int64_t most_quads = 8;  // What a lane has registers for.
  int64_t quads = 0;
  int64_t trips = 1;
  uint8_t fill = kLoose;

  Teams(const Lines& spread, const Capacity& device, int64_t usual_group);

  // The quads that a line can touch. A row starts anywhere in one, unless its length rules that
  // out.
  int64_t line_quads() const;
  int64_t chunks() const;
  int64_t groups() const;  // For one chunk of every line.

  // Makes teams just large enough to hold a line, though not under `least`. They grow further while
  // the device has lanes to spare, and groups grow if that saves chunks.
  void Fit(int64_t least);

  // For a kernel that need not hold a line. Teams are just large enough to keep the device busy,
  // and take as many trips as that needs.
  void Stream();

  // For a line that fits.
  void Resize(int64_t lanes);

  // Moves to a kernel that is built for this many quads, or a few more.
  void Fill();

  bool large() const { return lines.elements() >= capacity.large(); }

  LineRecord Record() const;
  Program Shape(Program program, uint8_t pass) const;
};

}  // namespace opserve::kernels::gpu
