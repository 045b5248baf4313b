#include "tests/engine/compare.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "metrics/families/selection.h"

namespace recmeter::test {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

Value Evaluate(const Totals& totals, std::string_view name, size_t task) {
  static const auto* const kDefaults = new Selection(*Select(std::vector<TaskConfig>(1), Keys::kPresent));
  for (const Selected& value : kDefaults->tasks[0]) {
    const std::string scope = value.scope == Scope::kWindow ? "window." : "lifetime.";
    if (name == scope + value.name) return value.Evaluate(kDefaults->plan, totals, task);
  }
  std::cerr << "a test asked for the unknown metric " << name << "\n";
  std::abort();
}

std::string Describe(const PairSums& sums) {
  return absl::StrFormat("positive %.17g, negative %.17g, ordered %.17g", sums.positive, sums.negative, sums.ordered);
}

std::string Describe(const Sums& sums) {
  return absl::StrFormat("positive %.17g, negative %.17g, predicted %.17g, loss %.17g", sums.term[kPositiveMass],
                         sums.term[kNegativeMass], sums.term[kPredictedMass], sums.term[kLoss]);
}

bool IsZero(const PairSums& sums) { return sums.positive == 0 && sums.negative == 0 && sums.ordered == 0; }

// Collects the differences of one task.
class TaskJudge {
 public:
  TaskJudge(const TaskPlan& plan, const Totals& totals, size_t task)
      : plan_(plan), totals_(totals), task_(task), got_(totals.tasks[task]), full_(totals.depth == Depth::kFull) {}

  void JudgeWindow(const oracle::Rows& rows) {
    JudgeAdditive("window.", rows);
    // Only a run of 0.1.0 rounds its scores, and what it stored has no census.
    if (!plan_.rounds_scores) JudgeCensus("window", got_.window_census, rows);
    if (plan_.auc) Judge("window.auc", oracle::Auc(rows), kTolerance);
    if (plan_.grouped_auc && full_) {
      for (const auto& [name, want] : oracle::GroupedMetrics(rows)) Judge("window." + name, want, kTolerance);
    }
  }

  void JudgeLifetime(const oracle::Rows& rows) {
    JudgeAdditive("lifetime.", rows);
    if (!plan_.rounds_scores) JudgeCensus("lifetime", got_.lifetime_census, rows);
    if (plan_.auc && full_) {
      Judge("lifetime.auc", oracle::Auc(rows), kTolerance + ValueOf(totals_, "lifetime.auc_error_bound", task_));
    }
    const oracle::InvalidCounts want = oracle::CountInvalid(rows);
    const InvalidRows& got = got_.invalid_rows;
    if (got.weight != want.weight || got.prediction != want.prediction || got.label != want.label) {
      absl::StrAppendFormat(&lines_, "  invalid weights/predictions/labels are %d/%d/%d, the oracle has %d/%d/%d\n",
                            got.weight, got.prediction, got.label, want.weight, want.prediction, want.label);
    }
  }

  void JudgeWhatIsLeftOut() {
    if (!plan_.auc && !IsZero(got_.window_pairs)) lines_ += "  window_pairs is left out but not zero\n";
    if (!(plan_.auc && full_) && !IsZero(got_.lifetime_pairs.pairs)) {
      lines_ += "  lifetime_pairs is left out but not zero\n";
    }
    if (!(plan_.grouped_auc && full_) && got_.groups.groups != 0) lines_ += "  groups is left out but not zero\n";
  }

  std::string Report() const {
    if (lines_.empty()) return "";
    return absl::StrFormat(
        "task %d after %d rows, %d in the window:\n%s  window sums: %s\n  window pairs: %s\n  lifetime sums: %s\n"
        "  lifetime pairs: %s\n",
        task_, totals_.rows, totals_.window_rows, lines_, Describe(got_.window), Describe(got_.window_pairs),
        Describe(got_.lifetime), Describe(got_.lifetime_pairs.pairs));
  }

 private:
  void JudgeCensus(const char* scope, const Census& got, const oracle::Rows& rows) {
    const auto want = oracle::CountStandings(rows);
    if (std::ranges::equal(got.rows, want)) return;
    absl::StrAppendFormat(&lines_, "  the %s's census is %s, the oracle has %s\n", scope, absl::StrJoin(got.rows, "/"),
                          absl::StrJoin(want, "/"));
  }

  void JudgeAdditive(const std::string& scope, const oracle::Rows& rows) {
    if (plan_.kind == TaskKind::kScore) return;
    for (const auto& [name, want] : oracle::AdditiveMetrics(rows)) {
      Judge(scope + name, want, kTolerance * want.value_or(0));
    }
  }

  void Judge(const std::string& metric, std::optional<double> want, double tolerance) {
    const double got = ValueOf(totals_, metric, task_);
    const std::string reason = ReasonOf(totals_, metric, task_);
    if (want.has_value() ? std::abs(got - *want) <= tolerance : reason != "defined") return;
    absl::StrAppendFormat(&lines_, "  %s is %.17g (%s), the oracle has %.17g: off by %.3g, allowed %.3g\n", metric, got,
                          reason, want.value_or(kUndefined), got - want.value_or(kUndefined), tolerance);
  }

  TaskPlan plan_;
  const Totals& totals_;
  size_t task_;
  const TaskTotals& got_;
  bool full_;
  std::string lines_;
};

template <typename T>
std::span<const T> Slice(const std::vector<T>& values, int64_t begin, int64_t end) {
  return values.empty() ? std::span<const T>() : std::span(values).subspan(begin, end - begin);
}

}  // namespace

double ValueOf(const Totals& totals, std::string_view metric, size_t task) {
  const Value value = Evaluate(totals, metric, task);
  if (const auto* count = std::get_if<int64_t>(&value)) return static_cast<double>(*count);
  return std::holds_alternative<double>(value) ? std::get<double>(value) : kUndefined;
}

std::string ReasonOf(const Totals& totals, std::string_view metric, size_t task) {
  const Value value = Evaluate(totals, metric, task);
  return std::holds_alternative<Undefined>(value) ? std::string(std::get<Undefined>(value).reason) : "defined";
}

oracle::Rows OracleRows(const Plan& plan, const Rows& stream, size_t task, int64_t begin, int64_t end) {
  oracle::Kind kind = oracle::Kind::kProbability;
  if (plan.tasks[task].kind == TaskKind::kLogit) kind = oracle::Kind::kLogit;
  if (plan.tasks[task].kind == TaskKind::kScore) kind = oracle::Kind::kScore;
  const TaskRows& rows = stream.tasks[task];
  return {kind, Slice(rows.predictions, begin, end), Slice(rows.labels, begin, end), Slice(rows.weights, begin, end),
          Slice(stream.keys, begin, end)};
}

std::string Mismatches(const Plan& plan, const Rows& stream, const Totals& totals, Check check) {
  if (totals.rows < 0 || totals.rows > stream.Count() || totals.tasks.size() != plan.tasks.size() ||
      totals.window_rows != std::min(totals.rows, plan.window_rows)) {
    return absl::StrFormat("totals of %d tasks, %d rows and %d window rows for %d tasks, %d rows and a window of %d\n",
                           totals.tasks.size(), totals.rows, totals.window_rows, plan.tasks.size(), stream.Count(),
                           plan.window_rows);
  }
  std::string report;
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    TaskJudge judge(plan.tasks[task], totals, task);
    judge.JudgeWindow(OracleRows(plan, stream, task, totals.rows - totals.window_rows, totals.rows));
    if (check == Check::kEverything) judge.JudgeLifetime(OracleRows(plan, stream, task, 0, totals.rows));
    judge.JudgeWhatIsLeftOut();
    report += judge.Report();
  }
  return report;
}

}  // namespace recmeter::test
