#include "gpu/runtime/pipeline.h"

#include "gpu/runtime/cuda_status.h"
#include "gpu/runtime/trace_range.h"

namespace recmeter::gpu {

absl::Status Pipeline::Capture() {
  if (!context_->options().cuda_graph) return absl::OkStatus();
  const TraceRange range("recmeter.capture");
  graph_.reset();

  // Thread-local, so that other runtimes can go on allocating. The capture is ended whatever happens inside it.
  RECMETER_CUDA(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  absl::Status status = enqueue_();
  cudaGraph_t captured = nullptr;
  status.Update(CudaStatus(cudaStreamEndCapture(stream_, &captured), "cudaStreamEndCapture"));
  const Graph graph(captured);
  RECMETER_RETURN_IF_ERROR(status);

  cudaGraphExec_t executable = nullptr;
  RECMETER_CUDA(cudaGraphInstantiate(&executable, graph.get(), cudaGraphInstantiateFlagUseNodePriority));
  graph_.reset(executable);
  captured_scratch_ = context_->scratch().data();
  ++context_->counters().captures;
  return CudaStatus(cudaGraphUpload(executable, stream_), "cudaGraphUpload");
}

absl::Status Pipeline::Enqueue(const Branch* lane) {
  if (graph_ != nullptr && captured_scratch_ != context_->scratch().data()) {
    // If there is no memory for the new graph, the work can still be enqueued directly.
    if (absl::Status status = Capture(); !status.ok() && !absl::IsResourceExhausted(status)) return status;
  }
  if (graph_ == nullptr) {
    if (lane != nullptr) RECMETER_RETURN_IF_ERROR(lane->EnqueueJoin());
    return enqueue_();
  }
  ++context_->counters().graph_launches;
  return CudaStatus(cudaGraphLaunch(graph_.get(), lane != nullptr ? lane->stream() : stream_), "cudaGraphLaunch");
}

}  // namespace recmeter::gpu
