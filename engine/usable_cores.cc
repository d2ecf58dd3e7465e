#include "engine/usable_cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "kernels/arithmetic.h"

namespace opserve {

int UsableCores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  int64_t cores = CPU_COUNT(&allowed);

  int64_t quota = 0;  // Written as "max" where there is none.
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) {
    cores = std::min(cores, DivideUp(quota, period));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace opserve
