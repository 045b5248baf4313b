#include "metrics/voiding.h"

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/query_kinds.h"

namespace recmeter {
namespace {

constexpr int64_t kRowsPerToleratedFault = 100;
// An overflow in mixed precision gives a few now and then, which says nothing of the other rows.
constexpr int64_t kToleratedNoPredictions = 100;

constexpr std::array kFaults = {Standing::kBadWeight, Standing::kNoPrediction, Standing::kWildPrediction,
                                Standing::kGradedLabel, Standing::kBadLabel};

bool Harms(Standing fault, const Accumulator* accumulator) {
  if (accumulator == nullptr || IsOfQueries(accumulator->recipe)) return true;
  if (IsBatchMean(accumulator->recipe)) return false;
  if (FamilyOf(accumulator->recipe) == Family::kAdditive && accumulator->input >= 0) {
    return fault == Standing::kBadWeight && (accumulator->flags & kWeighted) != 0;
  }
  return fault != Standing::kGradedLabel || (accumulator->flags & kBounded) == 0;
}

struct Diagnosis {
  const char* cause;
  const char* cure;
};

Diagnosis Diagnose(TaskKind kind, Standing fault) {
  constexpr const char* kMaskCure = "pack each row's labels into a whole number below 2^24";
  switch (fault) {
    case Standing::kBadWeight:
      return {"a negative, infinite or NaN weight", "give the rows that are to be left out the weight 0"};
    case Standing::kNoPrediction:
      return {"a NaN or infinite prediction",
              R"(the model may have diverged, and on_invalid="ignore" skips such rows)"};
    case Standing::kWildPrediction:
      if (kind == TaskKind::kMultilabel) return {"a prediction that is no bit mask", kMaskCure};
      if (kind == kRankKind) {
        return {"a rank that is not a whole number from 1",
                "the best rank is 1, and an item that was not retrieved has the rank inf"};
      }
      if (kind == kRetrievalKind) return {"a count of candidates that is none", "send whole numbers"};
      return {"a prediction outside [0, 1]", R"(use kind="logit" for logits, or kind="score" for other scores)"};
    case Standing::kGradedLabel:
      if (HasQueries(kind)) {
        return {"a negative relevance", "give padding the relevance -100 or NaN, and an irrelevant candidate 0"};
      }
      return {
          "a label outside [0, 1]",
          R"(give padding the label -100, set positive_label if there are just two labels such as -1 and 1, or use )"
          R"(kind="regression" for amounts and grades)"};
    default:
      if (kind == TaskKind::kMultilabel) return {"a label that is no bit mask", kMaskCure};
      if (kind == TaskKind::kMulticlass) return {"a label that is no class", "number the classes from 0"};
      return {"an infinite label", "send NaN for a label that is missing"};
  }
}

}  // namespace

std::optional<Undefined> WhyVoid(const Plan& plan, size_t task, const Census& census, const Accumulator* accumulator) {
  if (!plan.voids_invalid) return std::nullopt;
  int64_t rows = census[Standing::kCounts];
  int64_t invalid = 0;
  std::optional<Standing> commonest;
  for (const Standing fault : kFaults) {
    rows += census[fault];
    if (!Harms(fault, accumulator)) continue;
    if (fault == Standing::kNoPrediction && census[fault] <= kToleratedNoPredictions) continue;
    invalid += census[fault];
    if (!commonest || census[fault] > census[*commonest]) commonest = fault;
  }
  // Ranks that count from 0 are all wrong, however few of them are 0.
  const bool has_wild_ranks = plan.tasks[task].kind == kRankKind && census[Standing::kWildPrediction] > 0;
  if (!commonest || (invalid <= rows / kRowsPerToleratedFault && !has_wild_ranks)) return std::nullopt;
  if (has_wild_ranks) commonest = Standing::kWildPrediction;
  const auto share = [&](int64_t count) {
    return absl::StrFormat("%.3g%%", 100.0 * static_cast<double>(count) / static_cast<double>(rows));
  };
  const auto [cause, cure] = Diagnose(plan.tasks[task].kind, *commonest);
  const std::string others = invalid > census[*commonest] ? ", and " + share(invalid) + " are invalid in all" : "";
  return Undefined{absl::StrCat(share(census[*commonest]), " of the rows have ", cause, others, "; ", cure)};
}

absl::Status CheckNotVoid(const Plan& plan, const Question& question, const Totals& totals) {
  const auto check = [&](uint32_t task, const char* whose) {
    const std::optional<Undefined> why = WhyVoid(plan, task, totals.tasks[task].window_census);
    return why ? absl::FailedPreconditionError(absl::StrCat(whose, " values are undefined: ", why->reason))
               : absl::OkStatus();
  };
  if (question.cuts > 0) return check(question.task, "the task's");
  absl::Status status = check(question.task, "the first task's");
  status.Update(check(question.other_task, "the second task's"));
  return status;
}

void ExcuseGrades(const TaskPlan& plan, TaskTotals& totals) {
  if (plan.graded) totals.invalid_rows.label -= totals.lifetime_census[Standing::kGradedLabel];
}

}  // namespace recmeter
