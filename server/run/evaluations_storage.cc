// The part of Evaluations that goes to the log and comes back from it.

#include <algorithm>
#include <utility>

#include "metrics/cpu/ledger.h"
#include "metrics/queries/layer.h"
#include "metrics/status_macros.h"
#include "server/run/evaluations.h"

namespace recmeter::server {

void Evaluations::Store(const EvaluationTarget& target, uint32_t rank, Record& record) const {
  const auto found = open_.find(target);
  if (found == open_.end()) return;
  const Open& open = found->second;
  StoredOpenEvaluation& stored = record.open_evaluations.emplace_back(StoreWithoutShares(open));
  if (const auto share = open.shares.find(rank); share != open.shares.end()) {
    stored.shares.push_back({.rank = rank, .rows = share->second.rows, .submitted_rows = share->second.submitted_rows});
  }
}

void Evaluations::StoreAll(Record& record) const {
  for (const auto& [target, open] : open_) {
    StoredOpenEvaluation& stored = record.open_evaluations.emplace_back(StoreWithoutShares(open));
    for (const auto& [rank, share] : open.shares) {
      stored.shares.push_back({.rank = rank, .rows = share.rows, .submitted_rows = share.submitted_rows});
    }
  }
  for (const Ended& ended : ended_) record.ended_evaluations.push_back(StoreEnded(ended));
}

StoredOpenEvaluation Evaluations::StoreWithoutShares(const Open& open) {
  return {.id = open.id,
          .first_segment = open.first_segment,
          .grouping_keys = open.schema ? open.schema->config().grouping_keys : std::nullopt,
          .rows = open.rows,
          .refused = open.refused,
          .has_ids = open.has_ids,
          .step = open.step,
          .step_is_given = open.step_is_given};
}

StoredEndedEvaluation Evaluations::StoreEnded(const Ended& ended) {
  if (!ended.result.ok()) return {.id = ended.id, .failure = ended.result.status(), .counts = {.time = ended.last_use}};
  const Reading& reading = **ended.result;
  const RunProgress& progress = reading.snapshot.progress();
  return {.id = ended.id,
          .counts = StoreCounts(progress),
          .attempt = StoreAttempt(*progress.attempt),
          .ranks = progress.ranks,
          .totals = *reading.snapshot.totals,
          .incomplete = reading.incomplete,
          .missing_ranks = reading.missing_ranks,
          .step = reading.step,
          .repeats = reading.repeats};
}

absl::Status Evaluations::Restore(const Record& record) {
  if (record.attempt) open_.clear();
  for (const StoredEndedEvaluation& stored : record.ended_evaluations) {
    open_.erase(stored.id.target);
    Ended ended{stored.id, absl::UnknownError(""), stored.counts.time};
    if (stored.failure.ok()) {
      RECMETER_ASSIGN_OR_RETURN(ended.result, RestoreResult(stored));
    } else {
      ended.result = stored.failure;
    }
    Remember(std::move(ended));
  }
  for (const StoredOpenEvaluation& stored : record.open_evaluations) {
    Open& open = open_[stored.id.target];
    open.id = stored.id;
    open.first_segment = stored.first_segment;
    open.rows = stored.rows;
    open.refused = stored.refused;
    open.has_ids = stored.has_ids;
    open.step = stored.step;
    open.step_is_given = stored.step_is_given;
    open.last_use = Clock::now();
    if (stored.grouping_keys && !open.schema) {
      RECMETER_ASSIGN_OR_RETURN(open.schema, MakeSchema(*stored.grouping_keys));
    }
    if (open.rows < 0 || (open.rows > 0 && !open.schema)) return MalformedRecord("an evaluation has impossible rows");
    for (const RankShare& share : stored.shares) {
      if (share.rank >= run_.attempt->world_size || share.rows < 0 || share.submitted_rows.value_or(0) < 0) {
        return MalformedRecord("an evaluation has an impossible share");
      }
      open.shares[share.rank] = {share.rows, share.submitted_rows};
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Reading>> Evaluations::RestoreResult(const StoredEndedEvaluation& stored) const {
  RunProgress progress{.run = run_.run, .slice_names = run_.slice_names};
  RECMETER_ASSIGN_OR_RETURN(progress.schema, MakeSchema(stored.counts.grouping_keys.value_or(false)));
  RECMETER_RETURN_IF_ERROR(RestoreCounts(stored.counts, progress));
  RECMETER_RETURN_IF_ERROR(RestoreRanks(stored.attempt, stored.ranks, limits_, progress));
  if (!Fits(progress.schema->plan(), stored.totals)) {
    return MalformedRecord("an evaluation has other tasks or metrics than its run");
  }
  // A record of the first release has only its ranks' steps.
  std::optional<int64_t> step = stored.step;
  if (const int64_t slowest = progress.Slowest().step; !step && slowest != kBeforeAnyStep) step = slowest;
  auto totals = std::make_shared<Totals>(stored.totals);
  totals->depth = Depth::kFull;
  return std::make_shared<const Reading>(Reading{.snapshot = {std::make_shared<Revision>(std::move(progress)), totals},
                                                 .incomplete = stored.incomplete,
                                                 .missing_ranks = stored.missing_ranks,
                                                 .evaluation = stored.id,
                                                 .step = step,
                                                 .repeats = stored.repeats});
}

void Evaluations::AdoptRows() {
  std::vector<std::shared_ptr<const Reading>*> results;
  std::vector<RowShelf::Label> labels;
  for (Ended& ended : ended_) {
    if (!ended.result.ok()) continue;
    results.push_back(&*ended.result);
    labels.push_back(LabelOf(**ended.result));
  }
  const std::vector<std::weak_ptr<const KeptRows>> adopted = shelf_.Adopt(run_.run->id, labels);
  for (size_t i = 0; i < results.size(); ++i) {
    auto result = std::make_shared<Reading>(**results[i]);
    result->kept_rows = adopted[i];
    *results[i] = std::move(result);
  }
}

uint64_t Evaluations::FirstSegment() const {
  uint64_t first = UINT64_MAX;
  for (const auto& [target, open] : open_) first = std::min(first, open.first_segment);
  return first;
}

absl::Status Evaluations::Wake(const EvaluationTarget& target) {
  const auto found = open_.find(target);
  return found == open_.end() ? absl::OkStatus() : Wake(found->second);
}

absl::Status Evaluations::WakeAll() {
  for (auto& [target, open] : open_) RECMETER_RETURN_IF_ERROR(Wake(open));
  return absl::OkStatus();
}

absl::Status Evaluations::Wake(Open& open) {
  if (open.store || open.rows == 0) return absl::OkStatus();
  const Plan& plan = open.schema->plan();
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Evaluation> store,
                            runtime_.NoteFault(OpenEvaluationOn(runtime_.engine(), plan)));
  auto collector = std::make_unique<kept::Collector>(plan, open.has_ids);
  int64_t rows = 0;
  const auto read = [&](const Entry& entry, const std::vector<BatchView>& parts) -> absl::Status {
    if (entry.evaluation != open.id) return absl::OkStatus();
    RECMETER_RETURN_IF_ERROR(CheckStoredParts(plan, parts));
    RECMETER_RETURN_IF_ERROR(CheckIds(parts, open.has_ids));
    rows += RowsOf(parts);
    return Feed(*store, collector, open.has_ids, parts);
  };
  absl::Status status = journal_.ReadEvaluationEntries(open.first_segment, read);
  if (status.ok() && rows != open.rows) status = MalformedRecord("the log does not hold an evaluation's rows");
  if (absl::IsDataLoss(status)) journal_.Fail(status);
  RECMETER_RETURN_IF_ERROR(status);
  open.store = std::move(store);
  open.collector = std::move(collector);
  return absl::OkStatus();
}

}  // namespace recmeter::server
