#include "server/rpc/explain_call.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/families/catalogue.h"
#include "metrics/formulas.h"
#include "metrics/query_kinds.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/explain/causes.h"
#include "server/explain/invalid_rise.h"
#include "server/model/interval_values.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

// Tells whether one slice holds all the rows of another.
class Nesting {
 public:
  explicit Nesting(const RunProgress& run) : columns_(run.schema->slice_columns()) {
    for (const SliceName& slice : run.slice_names.All()) {
      if (!slice.parts.empty()) crosses_[{slice.input, slice.value}] = slice.parts;
    }
  }

  bool operator()(const Part& outer, const Part& inner) const {
    const Values wide = ValuesOf(outer);
    const Values narrow = ValuesOf(inner);
    return !wide.empty() && wide.size() < narrow.size() && std::ranges::includes(narrow, wide);
  }

 private:
  using Values = std::map<std::string, int64_t>;  // By input.

  // Empty for a rank, and for a value of a cross that the run had no room to remember.
  Values ValuesOf(const Part& part) const {
    if (part.column == Part::kRanks) return {};
    const SliceColumn& column = columns_[part.column];
    if (column.inputs.size() == 1) return {{column.name, part.value}};
    const auto cross = crosses_.find({column.name, part.value});
    if (cross == crosses_.end() || cross->second.size() != column.inputs.size()) return {};
    Values values;
    for (size_t i = 0; i < column.inputs.size(); ++i) values[column.inputs[i]] = cross->second[i];
    return values;
  }

  const std::vector<SliceColumn>& columns_;
  std::map<std::pair<std::string, int64_t>, std::vector<int64_t>> crosses_;
};

const char* GaugeName(Gauge gauge) { return gauge == Gauge::kNe ? "ne" : "calibration"; }

void EncodeRange(Steps steps, v1::StepRange& out) {
  out.set_first(steps.first);
  out.set_last(steps.last);
}

void EncodeChange(Gauge gauge, const Sides& sides, bool is_clear, v1::MetricChange& out) {
  const auto formula = gauge == Gauge::kNe ? NormalizedEntropy : Calibration;
  Encode(NamedValue{GaugeName(gauge), formula(sides.before.sums)}, *out.mutable_before());
  Encode(NamedValue{GaugeName(gauge), formula(sides.after.sums)}, *out.mutable_after());
  out.set_clear(is_clear);
}

void EncodeCause(const Cause& cause, const Sides& whole, const RunProgress& run, v1::Cause& out) {
  static_assert(v1::Effect_MAX == static_cast<int>(Effect::kMix) + 1, "The effects are in the same order");
  out.set_name(NameOf(cause.part, run));
  if (cause.part.column == Part::kRanks) {
    out.set_rank(static_cast<uint32_t>(cause.part.value));
  } else {
    out.set_column(run.schema->slice_columns()[cause.part.column].name);
  }
  out.set_effect(static_cast<v1::Effect>(static_cast<int>(cause.effect) + 1));
  out.set_metric(GaugeName(cause.gauge));
  out.set_share(cause.share());
  out.set_own_share(cause.own_share);
  out.set_mix_share(cause.mix_share);
  EncodeChange(Gauge::kNe, cause.sides, IsClearChange(Gauge::kNe, cause.sides), *out.mutable_ne());
  EncodeChange(Gauge::kCalibration, cause.sides, IsClearChange(Gauge::kCalibration, cause.sides),
               *out.mutable_calibration());
  out.set_weight_before(WeightOf(cause.sides.before.sums) / WeightOf(whole.before.sums));
  out.set_weight_after(WeightOf(cause.sides.after.sums) / WeightOf(whole.after.sums));
}

// With its column, which the slices of a run that has just one leave out.
std::string NameInSummary(const Part& part, const RunProgress& run) {
  const bool is_bare = part.column != Part::kRanks && !run.schema->config().segment_by.empty();
  return (is_bare ? run.schema->slice_columns()[part.column].name + "=" : "") + NameOf(part, run);
}

std::string Summarize(const v1::TaskExplanation& task, const Findings& findings, const RunProgress& run) {
  if (findings.causes.empty()) {
    if (!task.ne().before().has_value() || !task.ne().after().has_value()) return "no clear cause: NE is undefined";
    return task.ne().clear() || task.calibration().clear() ? "no clear cause: no rank or slice stands out"
                                                           : "no clear cause: the change is within noise";
  }
  const v1::Cause& cause = task.causes(0);
  const std::string name = NameInSummary(findings.causes.front().part, run);
  if (cause.effect() == v1::EFFECT_MIX) {
    return absl::StrFormat("the mix changed: %s went from %.1f%% to %.1f%% of the weight", name,
                           100 * cause.weight_before(), 100 * cause.weight_after());
  }
  return absl::StrCat(name, cause.effect() == v1::EFFECT_WORSE ? " got worse" : " got better",
                      cause.metric() == GaugeName(Gauge::kNe) ? "" : " in calibration");
}

// It leads, since the metrics say nothing of those rows.
std::string WithInvalidRise(const std::string& summary, uint32_t task, const Periods& periods, const RunProgress& run) {
  const std::optional<InvalidRise> rise =
      FindInvalidRise(run.schema->plan().tasks[task], periods.before.sums, periods.after.sums);
  if (!rise) return summary;
  const std::string where = rise->part ? ", mostly in " + NameInSummary(*rise->part, run) : "";
  return absl::StrFormat("invalid rows rose from %.3g%% to %.3g%%%s; in the valid ones, %s", 100 * rise->share_before,
                         100 * rise->share_after, where, summary);
}

// Where to look in a run without a spike. Labels may be missing as a matter of course, so those are no hint.
std::string InvalidPredictionsHint(std::span<const Interval> intervals, uint32_t task) {
  std::optional<Steps> steps;
  for (const Interval& one : intervals) {
    if (!one.steps || task >= one.tasks.size() || one.tasks[task].sums.all.invalid_rows.prediction == 0) continue;
    steps = steps.value_or(*one.steps).Spanning(*one.steps);
  }
  return steps ? absl::StrFormat("; but steps %d:%d have invalid predictions", steps->first, steps->last) : "";
}

}  // namespace

absl::StatusOr<ExplainRequest> Decode(const v1::ExplainChangeRequest& request, const RunSchema& schema) {
  ExplainRequest decoded;
  if (request.has_steps()) decoded.steps.steps = Steps{request.steps().first(), request.steps().last()};
  if (request.has_baseline()) decoded.steps.baseline = Steps{request.baseline().first(), request.baseline().last()};
  RECMETER_RETURN_IF_ERROR(CheckSteps(decoded.steps));
  const std::vector<TaskConfig>& tasks = schema.config().tasks;
  for (uint32_t task = 0; task < tasks.size(); ++task) {
    if (request.task().empty() || request.task() == tasks[task].name) decoded.tasks.push_back(task);
  }
  if (!decoded.tasks.empty()) return decoded;
  return absl::InvalidArgumentError("the run has no task " + Quote(request.task()));
}

absl::Status Explain(const ExplainRequest& request, const Recorded& recorded, const RunProgress& run,
                     v1::ExplainChangeResponse& out) {
  const RunConfig& config = run.schema->config();
  const Nesting nesting(run);
  for (const uint32_t task : request.tasks) {
    v1::TaskExplanation& added = *out.add_tasks();
    added.set_name(config.tasks[task].name);
    if ((kBinary & KindBit(config.tasks[task].kind)) == 0) {
      added.set_summary(absl::StrCat("cannot be explained: it has the kind ",
                                     std::string(KindName(config.tasks[task].kind)),
                                     ", and only probability and logit have NE and calibration"));
      continue;
    }
    RECMETER_ASSIGN_OR_RETURN(const std::optional<Periods> periods,
                              ChoosePeriods(request.steps, task, recorded.intervals, recorded.spikes));
    if (!periods) {
      added.set_summary("no clear cause: NE has had no spike, and no steps were named" +
                        InvalidPredictionsHint(recorded.intervals, task));
      continue;
    }
    const auto is_stray = [&](const PartSums& one) { return !IsPartOf(one.part, *run.schema); };
    if (std::ranges::any_of(periods->before.sums.parts, is_stray) ||
        std::ranges::any_of(periods->after.sums.parts, is_stray)) {
      return absl::DataLossError("the history is damaged: it has a slice of a column that the run lacks");
    }
    const Findings findings = FindCauses({.before = periods->before.sums,
                                          .after = periods->after.sums,
                                          .earlier = periods->earlier,
                                          .contains = std::cref(nesting),
                                          .tasks = config.tasks.size()});
    const Sides whole{periods->before.sums.all.cell, periods->after.sums.all.cell};
    EncodeRange(periods->before.steps, *added.mutable_baseline());
    EncodeRange(periods->after.steps, *added.mutable_steps());
    added.set_rows_before(static_cast<int64_t>(whole.before.rows));
    added.set_rows_after(static_cast<int64_t>(whole.after.rows));
    EncodeChange(Gauge::kNe, whole, findings.ne_is_clear, *added.mutable_ne());
    EncodeChange(Gauge::kCalibration, whole, findings.calibration_is_clear, *added.mutable_calibration());
    for (const Cause& cause : findings.causes) EncodeCause(cause, whole, run, *added.add_causes());
    added.set_summary(WithInvalidRise(Summarize(added, findings, run), task, *periods, run));
    if (const std::optional<uint64_t> attempt = periods->left_attempt) {
      absl::StrAppend(added.mutable_summary(), " (in attempt ", *attempt,
                      ", before the job went back to an earlier step)");
    }
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
