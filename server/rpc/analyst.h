#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "recmeter/v1/analysis.pb.h"
#include "server/base/reply.h"
#include "server/run/registry.h"

namespace recmeter::server {

// Answers questions about the kept rows of evaluations, on threads of its own, which yield to the runs'. Large
// questions take turns on one, so that only one takes memory at a time, and small ones on another. Thread-safe.
class Analyst {
 public:
  explicit Analyst(const Registry& registry);

  // Each of these either refuses the request or has it answered later.
  absl::Status Ask(const v1::GetCurvesRequest& request, const Reply<v1::GetCurvesResponse>& reply);
  absl::Status Ask(const v1::CompareTasksRequest& request, const Reply<v1::CompareTasksResponse>& reply);
  absl::Status Ask(const v1::CompareEvaluationsRequest& request, const Reply<v1::CompareEvaluationsResponse>& reply);

 private:
  using Job = std::function<void(const std::stop_token&)>;

  template <typename Request, typename Response>
  absl::Status AskOfOne(const Request& request, const Reply<Response>& reply);
  template <typename Response, typename Work>
  absl::Status Queue(int64_t values, const Reply<Response>& reply, Work work);
  void Serve(size_t lane, const std::stop_token& stop);

  const Registry& registry_;
  const int cores_;
  std::mutex mu_;
  std::condition_variable_any wake_;
  std::array<std::deque<Job>, 2> jobs_ ABSL_GUARDED_BY(mu_);
  std::array<std::jthread, 2> threads_;  // Their end waits only for the pass in progress.
};

}  // namespace recmeter::server
