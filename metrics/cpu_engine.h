#pragma once

#include <memory>

#include "metrics/engine.h"

namespace recmeter {

struct CpuOptions {
  // The most threads that one read uses. 0 means one per core.
  int threads = 0;
};

std::unique_ptr<Engine> CreateCpuEngine(const CpuOptions& options = {});

// The rows that a window can come to hold. They are fewer than the plan's only if it has the default size, and that is
// too large for the machine.
int64_t MostWindowRowsOnCpu(const Plan& plan);

}  // namespace recmeter
