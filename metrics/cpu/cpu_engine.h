#pragma once

#include <cstdint>
#include <memory>

#include "metrics/engine.h"

namespace recmeter {

struct CpuOptions {
  // The most threads that one read uses. 0 means one per core.
  int threads = 0;
  // What a window of the default size is fitted to. 0 means the machine's memory.
  int64_t machine_bytes = 0;
};

std::unique_ptr<Engine> CreateCpuEngine(const CpuOptions& options = {});

// How many of the latest rows a window holds. They are fewer than the plan's only if it has the default size, and that
// is too large for the machine. Its totals say how many they cover. The plan is as the engine gets it.
int64_t MostWindowRowsOnCpu(const Plan& plan, int64_t machine_bytes = 0);

}  // namespace recmeter
