#pragma once

// The passes of metrics/passes/ on the device. Like those of kernels.h, they are safe to capture.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "gpu/runtime/layout.h"
#include "metrics/accumulator_set.h"
#include "metrics/analysis.h"
#include "metrics/passes/executor.h"

namespace recmeter::gpu {

absl::StatusOr<AccumulatorScratch> MeasureAccumulators(const Plan& plan, uint32_t capacity);

// Takes in the staged rows, of which there are at most `rows`, and updates the streaming results.
absl::Status EnqueueUpdateAccumulators(const AccumulatorSet& accumulator_set, const ReplayHeader* header,
                                       TileLayout layout, uint32_t rows, std::byte* scratch, cudaStream_t stream);

absl::Status EnqueueDeepenAccumulators(const AccumulatorSet& accumulator_set, const WindowRows& window,
                                       std::byte* scratch, cudaStream_t stream);

absl::StatusOr<size_t> RefineScratchBytes(uint32_t places);

// See metrics/passes/refine.h.
absl::Status EnqueueRefine(CountedRows rows, const Row* sent, const uint64_t* wide, uint32_t places, Refined out,
                           std::byte* scratch, cudaStream_t stream);

absl::StatusOr<size_t> AnswerScratchBytes(const Question& question, const WindowRows& window);

// Returns where in `scratch` the answer will be.
absl::StatusOr<const Sums*> EnqueueAnswer(const Question& question, const WindowRows& window, std::byte* scratch,
                                          cudaStream_t stream);

}  // namespace recmeter::gpu
