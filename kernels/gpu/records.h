#pragma once

namespace opserve::kernels::gpu {

#define STRUCT(name) struct name
#include "kernels/gpu/src/records.inc"
#undef STRUCT

}  // namespace opserve::kernels::gpu
