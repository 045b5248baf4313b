#include "absl/strings/str_cat.h"
#include "metrics/families/arguments.h"
#include "metrics/families/catalogue.h"
#include "metrics/status_macros.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

constexpr uint32_t kDefaultBuckets = 100;
constexpr uint32_t kMaxBuckets = 10'000;

void EncodeMetric(const Metric& metric, v1::MetricInfo& out) {
  out.set_name(ListedName(metric));
  out.set_summary(std::string(metric.summary));
  out.set_family(std::string(FamilyName(FamilyOf(metric.recipe))));
  out.set_window(metric.Has(Scope::kWindow));
  out.set_lifetime(metric.Has(Scope::kLifetime));
  for (const TaskKind kind : ListKinds(metric.kinds)) out.add_kinds(Encode(kind));
  for (const TaskKind kind : ListKinds(metric.default_kinds)) out.add_default_kinds(Encode(kind));
  out.set_needs_grouping_keys(metric.NeedsKeys());
  for (const auto& [name, value] : ArgumentsOf(metric)) {
    v1::ArgumentInfo& added = *out.add_arguments();
    added.set_name(name);
    if (value) added.set_default_value(*value);
  }
  for (const std::string& alias : Words(metric.selected_by)) out.add_selected_by(alias);
}

}  // namespace

void EncodeCatalogue(v1::ListMetricsResponse& out) {
  for (const Metric& metric : MetricsByName()) EncodeMetric(metric, *out.add_metrics());
}

absl::StatusOr<Question> Decode(const v1::GetCurvesRequest& request, const RunSchema& schema) {
  if (request.buckets() > kMaxBuckets) {
    return absl::InvalidArgumentError(absl::StrCat(request.buckets(), " buckets; a curve has at most ", kMaxBuckets));
  }
  RECMETER_ASSIGN_OR_RETURN(const uint32_t task, schema.FindRankedTask(request.task()));
  return Question{.task = task, .cuts = request.buckets() == 0 ? kDefaultBuckets : request.buckets()};
}

absl::StatusOr<Question> Decode(const v1::CompareTasksRequest& request, const RunSchema& schema) {
  RECMETER_ASSIGN_OR_RETURN(const uint32_t a, schema.FindRankedTask(request.task_a()));
  RECMETER_ASSIGN_OR_RETURN(const uint32_t b, schema.FindRankedTask(request.task_b()));
  if (a == b) return absl::InvalidArgumentError("both tasks are the same; name two different ones");
  return Question{.task = a, .other_task = b};
}

void Encode(const Answer& answer, v1::GetCurvesResponse& out) {
  const RunProgress& progress = answer.revision->progress();
  const TaskConfig& task = progress.schema->config().tasks[answer.question.task];
  out.set_task(task.name);
  out.set_sequence(progress.sequence);
  out.set_window_rows(answer.WindowRows());
  for (const CurveBucket& bucket : ReadCurves(task.kind, answer.sums)) {
    v1::CurveBucket& added = *out.add_buckets();
    added.set_threshold(bucket.threshold);
    added.set_weight(bucket.weight);
    if (bucket.mean_prediction) added.set_mean_prediction(*bucket.mean_prediction);
    added.set_mean_label(bucket.mean_label);
    if (bucket.true_positive_rate) added.set_true_positive_rate(*bucket.true_positive_rate);
    if (bucket.false_positive_rate) added.set_false_positive_rate(*bucket.false_positive_rate);
    added.set_precision(bucket.precision);
  }
}

void Encode(const Answer& answer, v1::CompareTasksResponse& out) {
  const RunProgress& progress = answer.revision->progress();
  const Plan& plan = progress.schema->plan();
  const Comparison comparison = ReadComparison(plan, answer.question, answer.sums);
  out.set_sequence(progress.sequence);
  out.set_window_rows(answer.WindowRows());
  out.set_clustered(plan.NeedsKeys());
  out.set_units(comparison.units);
  out.set_differing_rows(comparison.differing_rows);
  for (const Difference& difference : comparison.differences) Encode(difference, *out.add_differences());
}

void Encode(const Difference& difference, v1::Difference& out) {
  out.set_name(std::string(difference.name));
  Encode({difference.name, difference.a}, *out.mutable_a());
  Encode({difference.name, difference.b}, *out.mutable_b());
  Encode({difference.name, difference.difference}, *out.mutable_difference());
  Encode({difference.name, difference.standard_error}, *out.mutable_standard_error());
  if (difference.low) out.set_low(*difference.low);
  if (difference.high) out.set_high(*difference.high);
}

}  // namespace recmeter::server
