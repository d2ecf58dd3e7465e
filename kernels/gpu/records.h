#pragma once

namespace opserve::kernels::gpu {

#define STRUCT(name) struct name
#include "kernels/gpu/src/records.inc"
#undef STRUCT

static_assert(sizeof(ElementwiseRecord) == 14 * sizeof(int), "fragment.glsl reads it word by word");

}  // namespace opserve::kernels::gpu
