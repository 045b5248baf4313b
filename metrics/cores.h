#pragma once

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <thread>

#include "metrics/control_groups.h"

namespace recmeter {

// The lowest of `cores` and the CPU quotas that bind this process, each rounded up to whole cores.
inline int CoresWithinQuota(int cores, const std::filesystem::path& root = "/") {
  for (const std::filesystem::path& group : ControlGroupFolders("cpu", root)) {
    // No quota is "max" in version 2, and -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
  return cores;
}

// The cores that this process can keep busy, which in a container can be far fewer than the machine has.
inline int UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CoresWithinQuota(CPU_COUNT(&cores));
  return CoresWithinQuota(std::max(1, static_cast<int>(std::thread::hardware_concurrency())));
}

}  // namespace recmeter
