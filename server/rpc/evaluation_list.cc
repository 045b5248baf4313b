#include "server/rpc/evaluation_list.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/base/names.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

constexpr size_t kEvaluationPageBytes = 1 << 20;

int64_t SealedAt(const std::shared_ptr<const Reading>& result) {
  return std::chrono::nanoseconds(result->snapshot.progress().time.time_since_epoch()).count();
}

// Without the ranks, the slices and the lifetime scope. With only the `wanted` metrics, if there are any.
void EncodeListed(const Reading& result, const std::vector<std::string>& wanted, v1::Snapshot& out) {
  Reading asked = result;
  asked.wanted = wanted;
  Encode(asked, out);
  out.clear_ranks();
  for (v1::TaskSnapshot& task : *out.mutable_tasks()) {
    task.clear_lifetime();
    task.clear_slices();
    task.clear_omitted_slices();
  }
}

}  // namespace

SnapshotCache::Results LatestEvaluations(const SnapshotCache::Results& results) {
  SnapshotCache::Results latest;
  std::set<std::string> names;
  for (auto newest = results.rbegin(); newest != results.rend(); ++newest) {
    if ((*newest)->outdated.empty() && names.insert((*newest)->EvaluationName()).second) latest.push_back(*newest);
  }
  std::ranges::reverse(latest);
  return latest;
}

absl::Status ListEvaluations(const Run& run, const v1::ListEvaluationsRequest& request,
                             v1::ListEvaluationsResponse& out) {
  int64_t after = INT64_MIN;
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &after)) {
    return absl::InvalidArgumentError("the page token " + Quote(request.page_token()) + " is not one of this call's");
  }
  SnapshotCache::Results results = request.latest() ? LatestEvaluations(run.Evaluations()) : run.Evaluations();
  std::erase_if(results, [&](const std::shared_ptr<const Reading>& result) {
    return !result->outdated.empty() || SealedAt(result) <= after ||
           (!request.name().empty() && request.name() != result->EvaluationName());
  });
  std::ranges::stable_sort(results, {}, SealedAt);
  const std::set<std::string> names(request.metrics().begin(), request.metrics().end());
  const std::vector<std::string> wanted(names.begin(), names.end());
  // An evaluation beside the run may have metrics that the run lacks.
  const auto has_wanted = [&](const std::shared_ptr<const Reading>& result) {
    return result->snapshot.progress().schema->DepthFor(wanted).ok();
  };
  const absl::Status unknown = run.snapshots().Now()->progress().schema->DepthFor(wanted).status();
  if (!unknown.ok() && std::ranges::none_of(results, has_wanted)) return unknown;

  size_t bytes = 0;
  for (const std::shared_ptr<const Reading>& result : results) {
    if (bytes >= kEvaluationPageBytes && SealedAt(result) > after) {
      out.set_next_page_token(absl::StrCat(after));
      break;
    }
    v1::Snapshot& added = *out.add_evaluations();
    EncodeListed(*result, wanted, added);
    added.set_run(run.name().Get());
    bytes += added.ByteSizeLong();
    after = SealedAt(result);
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
