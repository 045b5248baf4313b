#include "gpu/kernels/accumulator_kernels.h"
#include "gpu/kernels/executor.cuh"
#include "gpu/kernels/unpack.h"
#include "metrics/passes/refine.h"
#include "metrics/passes/whole_window.h"

namespace recmeter::gpu {

absl::StatusOr<AccumulatorScratch> MeasureAccumulators(const Plan& plan, uint32_t capacity) {
  Executor update;
  Executor deepen;
  const AccumulatorScratch bytes = MeasureAccumulators(update, deepen, plan, capacity);
  RECMETER_RETURN_IF_ERROR(update.status());
  RECMETER_RETURN_IF_ERROR(deepen.status());
  return bytes;
}

absl::Status EnqueueUpdateAccumulators(const AccumulatorSet& accumulator_set, const ReplayHeader* header,
                                       TileLayout layout, uint32_t rows, std::byte* scratch, cudaStream_t stream) {
  Executor x(scratch, stream);
  const Feed* feeds = accumulator_set.feed_table;
  AccumulatorState* state = accumulator_set.state;
  x.ForEach(rows * static_cast<uint32_t>(accumulator_set.feeds.size()), [=] __device__(uint32_t i) {
    if (i == 0) state->batch_rows = header->rows;
    if (i % rows >= header->rows) return;
    UnpackRow(reinterpret_cast<const std::byte*>(header + 1), layout, header->unfolded, feeds[i / rows], i % rows);
  });
  UpdateAccumulators(x, accumulator_set, rows);
  SumAdditiveWindows(x, accumulator_set);
  return x.status();
}

absl::Status EnqueueDeepenAccumulators(const AccumulatorSet& accumulator_set, const WindowRows& window,
                                       std::byte* scratch, cudaStream_t stream) {
  Executor x(scratch, stream);
  DeepenAccumulators(x, accumulator_set, window);
  return x.status();
}

absl::StatusOr<size_t> RefineScratchBytes(uint32_t places) {
  Executor x;
  Refine(x, {}, nullptr, nullptr, places, {});
  RECMETER_RETURN_IF_ERROR(x.status());
  return x.bytes();
}

absl::Status EnqueueRefine(CountedRows rows, const Row* sent, const uint64_t* wide, uint32_t places, Refined out,
                           std::byte* scratch, cudaStream_t stream) {
  Executor x(scratch, stream);
  Refine(x, rows, sent, wide, places, out);
  return x.status();
}

absl::StatusOr<size_t> AnswerScratchBytes(const Question& question, const WindowRows& window) {
  Executor x;
  Analyse(x, question, window);
  RECMETER_RETURN_IF_ERROR(x.status());
  return x.bytes();
}

absl::StatusOr<const Sums*> EnqueueAnswer(const Question& question, const WindowRows& window, std::byte* scratch,
                                          cudaStream_t stream) {
  Executor x(scratch, stream);
  const Sums* answer = Analyse(x, question, window);
  RECMETER_RETURN_IF_ERROR(x.status());
  return answer;
}

}  // namespace recmeter::gpu
