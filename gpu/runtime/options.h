#pragma once

// What the engine's caller sets and sees of the runtime. It needs no CUDA header.

#include <cstdint>

namespace recmeter::gpu {

class DeviceSelector;

// What an engine has done so far. Read it from the thread that uses the engine.
struct EngineCounters {
  int64_t allocations = 0;  // Of device or pinned memory.
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t warmup_runs = 0;
  int64_t replays = 0;
  int64_t rebuilds = 0;      // Replays that sorted the whole window.
  int64_t merges = 0;        // Replays before which levels were merged.
  int64_t fetched_rows = 0;  // Taken from pinned memory by the device itself.
  int64_t device_bytes = 0;
  int64_t scratch_bytes = 0;  // The part of `device_bytes` that the engine's windows share.
};

struct GpuOptions {
  int device = 0;
  bool cuda_graph = true;
  // Eager runs of each pipeline before it is captured.
  int warmup_iterations = 3;
  // Optional. Both must outlive the engine.
  EngineCounters* counters = nullptr;
  DeviceSelector* selector = nullptr;
};

}  // namespace recmeter::gpu
