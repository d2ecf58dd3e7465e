#pragma once

#include <vector>

#include "server/exchange.h"
#include "server/plan_cache.h"
#include "server/service.h"

namespace opserve {

// Those of the inference protocol, of Admin, and of gRPC's health and reflection protocols.
std::vector<Method> MethodsOf(Service& service, PlanCache& plans);

}  // namespace opserve
