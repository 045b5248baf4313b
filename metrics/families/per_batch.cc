// The sums are those of passes/sessions.h and passes/update.h.

#include <cmath>

#include "absl/strings/str_cat.h"
#include "metrics/families/families.h"
#include "metrics/formulas.h"
#include "metrics/plan.h"

namespace recmeter {
namespace {

// A session metric has its value only if the sessions could be put together.
Value IfWhole(const Source& s, Value value) {
  if (std::isinf(s[kBrokenSessions])) {
    return Undefined{absl::StrCat("one session id ran on for more than ", kMaxReplayRows,
                                  " rows; give the metric session_ids=per_batch if ids restart in each batch, or "
                                  "session_ids=global for an evaluation of such long sessions")};
  }
  if (s[kBrokenSessions] == 0.0) return value;
  return Undefined{
      "a session id came back in a later batch; give the metric session_ids=global if ids hold for the whole pass, or "
      "session_ids=per_batch if they restart in each batch"};
}

}  // namespace

std::vector<Metric> PerBatchMetrics() {
  constexpr std::string_view kSessions = "session=session_id session_ids=consecutive";
  constexpr std::string_view kTop = "session=session_id session_ids=consecutive k rank_labels=false";
  const auto per_session = [](const Source& s) { return IfWhole(s, Ratio(s[0], s[1], Undefined{"no sessions"})); };
  const auto mean = [](const Source& s) { return Ratio(s[0], s[1]); };
  return {
      {"gauc", "mean AUC of the sessions", kRanked, per_session, Recipe::kSessionAuc, kSessions},
      {"gauc_num_samples", "how many sessions gauc counts", kRanked,
       [](const Source& s) { return IfWhole(s, static_cast<int64_t>(s[1])); }, Recipe::kSessionAuc, kSessions},
      {"ndcg", "mean normalized discounted cumulative gain of the sessions", kOrdered, per_session, Recipe::kNdcg,
       "session=session_id session_ids=consecutive k=-1 exponential_gain=false decreasing=false bounded=true "
       "remove_single_length_sessions=false scale_by_weights=false negative=false"},
      {"recall_session_level", "recall of each session's k best scored rows", kOrdered,
       [](const Source& s) { return IfWhole(s, Ratio(s[0], s[1], s[2] > 0.0 ? kNoPositives : kNoWeight)); },
       Recipe::kSessionTop, kTop},
      {"precision_session_level", "precision of each session's k best scored rows", kOrdered,
       [](const Source& s) { return IfWhole(s, Ratio(s[0], s[2])); }, Recipe::kSessionTop, kTop},
      {"xauc", "share of a batch's pairs whose scores and labels compare alike", kOrdered,
       [](const Source& s) { return Ratio(s[0], s[1], kNoPairs); }, Recipe::kXauc},
      {"scalar", "mean of the batches' mean labels; for the lifetime, the latest", kOrdered, mean, Recipe::kLabelMean},
      {"output", "the same for an input", kAnyKind, mean, Recipe::kInputMean, "input"},
  };
}

}  // namespace recmeter
