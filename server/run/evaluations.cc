#include "server/run/evaluations.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/queries/layer.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

std::string Describe(const EvaluationId& id) {
  return absl::StrCat("evaluation ", Quote(id.target.name), " (attempt ", id.attempt, ", ordinal ", id.target.ordinal,
                      ")");
}

}  // namespace

absl::Status Evaluations::Append(const EvaluationTarget& target, uint32_t rank, const Batch& batch) {
  const EvaluationId id{run_.attempt->number, target};
  if (const Ended* ended = FindEnded(id)) {
    RECMETER_RETURN_IF_ERROR(ended->result.status());
    return absl::FailedPreconditionError(Describe(id) + " is sealed and takes no more rows");
  }
  RECMETER_ASSIGN_OR_RETURN(Open* const open, FindOrOpen(id));
  absl::Status status = Take(*open, batch);
  if (status.ok()) {
    open->rows += batch.rows();
    ShareOf(*open, rank).rows += batch.rows();
  } else {
    open->refused.Add({.batches = 1, .rows = batch.rows()});
  }
  return status;
}

absl::Status Evaluations::Take(Open& open, const Batch& batch) {
  std::shared_ptr<const RunSchema> schema = open.schema;
  if (!schema) {
    RECMETER_ASSIGN_OR_RETURN(schema, MakeSchema(batch.HasKeys()));
  }
  RECMETER_RETURN_IF_ERROR(schema->Check(batch));
  if (batch.rows() == 0) return absl::OkStatus();
  const std::vector<BatchView> parts = PartsWithRows(batch.parts());
  const bool has_ids = open.schema ? open.has_ids : parts.front().example_ids.has_value();
  RECMETER_RETURN_IF_ERROR(CheckIds(parts, has_ids));
  if (batch.rows() > limits_.evaluation_rows - open.rows) {
    return LimitError(absl::StrCat(Describe(open.id), " would have ", open.rows + batch.rows(), " rows"),
                      "evaluation_rows", limits_.evaluation_rows);
  }
  if (open.store) return Feed(*open.store, open.collector, open.has_ids, parts);
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Evaluation> store,
                            runtime_.NoteFault(OpenEvaluationOn(runtime_.engine(), schema->plan())));
  auto collector = std::make_unique<kept::Collector>(schema->plan(), has_ids);
  RECMETER_RETURN_IF_ERROR(Feed(*store, collector, has_ids, parts));
  open.schema = std::move(schema);
  open.store = std::move(store);
  open.has_ids = has_ids;
  open.collector = std::move(collector);
  return absl::OkStatus();
}

absl::Status Evaluations::Feed(Evaluation& store, std::unique_ptr<kept::Collector>& collector, bool has_ids,
                               const std::vector<BatchView>& parts) {
  const int64_t rows = RowsOf(parts);
  RECMETER_RETURN_IF_ERROR(runtime_.Allocate([&] { return store.Reserve(rows); }));
  for (const BatchView& part : parts) {
    RECMETER_RETURN_IF_ERROR(runtime_.Allocate([&] { return store.ReserveForOrder(part); }));
  }
  if (has_ids) {
    RECMETER_RETURN_IF_ERROR(runtime_.Allocate([&] { return Aside([&] { return collector->Reserve(parts); }); }));
  } else if (collector && !collector->Reserve(parts).ok()) {
    collector.reset();
  }
  std::vector<BatchView> counted = parts;
  kept::BatchCopies copies;
  if (collector) {
    Aside([&] {
      for (BatchView& part : counted) {
        part = collector->Add(part, copies);
        part.continued = false;
      }
    });
  }
  for (const BatchView& part : PartsWithRows(counted)) RECMETER_RETURN_IF_ERROR(runtime_.NoteFault(store.Append(part)));
  return absl::OkStatus();
}

Evaluations::Share& Evaluations::ShareOf(Open& open, uint32_t rank) const {
  const auto [share, is_new] = open.shares.try_emplace(rank);
  const RankState* const state = run_.FindRank(rank);
  if (is_new && !open.step_is_given && state != nullptr) open.step = std::max(open.step, state->step);
  return share->second;
}

void Evaluations::Finish(FinishRequest request, const Reply<Reading>& reply) {
  if (request.evaluation.attempt == 0) request.evaluation.attempt = run_.attempt->number;
  if (const Ended* ended = FindEnded(request.evaluation)) return Answer(reply, *ended);
  const absl::StatusOr<Open*> admitted = Admit(request);
  if (!admitted.ok()) return reply.Send(admitted.status());
  Open& open = **admitted;
  ShareOf(open, request.rank).submitted_rows = request.submitted_rows;
  if (request.step && !std::exchange(open.step_is_given, true)) open.step = request.step;
  open.deadline = std::min(open.deadline, request.deadline);
  open.waiting.push_back(reply);
  Record record;
  Store(open.id.target, request.rank, record);
  journal_.Write(record);
}

absl::StatusOr<Evaluations::Open*> Evaluations::Admit(const FinishRequest& request) {
  RECMETER_RETURN_IF_ERROR(run_.CheckAttempt(request.evaluation.attempt));
  if (request.evaluation.attempt == 0) {
    return absl::FailedPreconditionError("no rank has joined the run, so it has no evaluation to finish");
  }
  if (request.rank >= run_.attempt->world_size) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", request.rank, " is not below the attempt's world size ", run_.attempt->world_size));
  }
  if (request.submitted_rows < 0) {
    return absl::InvalidArgumentError(absl::StrCat("submitted_rows is negative: ", request.submitted_rows));
  }
  if (request.step.value_or(0) < 0) {
    return absl::InvalidArgumentError(absl::StrCat("the evaluation's step is negative: ", request.step.value_or(0)));
  }
  RECMETER_RETURN_IF_ERROR(journal_.CheckRoomForChange());
  RECMETER_RETURN_IF_ERROR(Wake(request.evaluation.target));
  RECMETER_ASSIGN_OR_RETURN(Open* const open, FindOrOpen(request.evaluation));
  std::erase_if(open->waiting, [](const Reply<Reading>& reply) { return reply.Sent(); });
  if (std::ssize(open->waiting) >= limits_.waiting_calls) {
    return LimitError("too many calls are waiting for " + Describe(open->id), "waiting_calls", limits_.waiting_calls);
  }
  return open;
}

Time Evaluations::Advance() {
  Time next = kNever;
  for (auto it = open_.begin(); it != open_.end();) {
    Open& open = it->second;
    const bool awaited = open.deadline != kNever;
    const Time end = awaited ? open.deadline : open.last_use + limits_.evaluation_idle;
    const bool overdue = Clock::now() >= end;
    if (MissingRanks(open).empty() || (overdue && awaited)) {
      End(open, Seal(open));
    } else if (overdue) {
      End(open, absl::FailedPreconditionError(
                    absl::StrCat(Describe(open.id), " expired: no rank added to it or finished it for ",
                                 std::chrono::duration<double>(limits_.evaluation_idle).count(),
                                 " s, the daemon's limit --max-evaluation-idle-seconds")));
    } else {
      next = std::min(next, end);
      ++it;
      continue;
    }
    it = open_.erase(it);
  }
  return next;
}

void Evaluations::EndAll(const absl::Status& reason) {
  for (auto& [target, open] : std::exchange(open_, {})) End(open, reason);
}

void Evaluations::Abandon(const absl::Status& reason) {
  for (auto& [target, open] : std::exchange(open_, {})) {
    open.store.reset();
    for (const Reply<Reading>& reply : open.waiting) reply.Send(reason);
  }
  PublishUnsealed();
}

const Evaluations::Ended* Evaluations::FindEnded(const EvaluationId& id) const {
  if (id.attempt == run_.attempt->number && open_.contains(id.target)) return nullptr;
  const auto found = std::ranges::find(ended_, id, &Ended::id);
  return found == ended_.end() ? nullptr : &*found;
}

absl::StatusOr<Evaluations::Open*> Evaluations::FindOrOpen(const EvaluationId& id) {
  RECMETER_RETURN_IF_ERROR(CheckName("the evaluation's name", id.target.name, limits_));
  if (!open_.contains(id.target) && std::ssize(open_) >= limits_.open_evaluations) {
    return LimitError("the run has too many unfinished evaluations", "open_evaluations", limits_.open_evaluations);
  }
  const auto [place, is_new] = open_.try_emplace(id.target, Open{.id = id, .first_segment = journal_.Segment()});
  place->second.last_use = Clock::now();
  if (is_new) PublishUnsealed();
  return &place->second;
}

absl::StatusOr<std::shared_ptr<const RunSchema>> Evaluations::MakeSchema(bool has_keys) const {
  RunConfig config = run_.schema->config();
  config.window_rows = limits_.evaluation_rows;
  config.grouping_keys = has_keys;
  return RunSchema::Create(std::move(config));
}

std::vector<uint32_t> Evaluations::MissingRanks(const Open& open) const {
  std::vector<bool> arrived(run_.attempt->world_size);
  for (const RankState& rank : run_.ranks) arrived[rank.rank] = rank.closed;
  for (const auto& [rank, share] : open.shares) arrived[rank] = arrived[rank] || share.submitted_rows;
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < arrived.size(); ++rank) {
    if (!arrived[rank]) missing.push_back(rank);
  }
  return missing;
}

absl::StatusOr<std::shared_ptr<const Reading>> Evaluations::Seal(Open& open) {
  RECMETER_RETURN_IF_ERROR(Wake(open));
  RunProgress progress = run_;
  progress.schema = open.schema;
  progress.time = std::chrono::system_clock::now();
  progress.rows = open.rows - (open.collector ? open.collector->repeated_rows() : 0);
  progress.refused = open.refused;
  progress.dropped = {};
  for (const auto& [rank, share] : open.shares) {
    progress.dropped.Add({.rows = std::max<int64_t>(share.submitted_rows.value_or(0) - share.rows, 0)});
  }
  auto result = std::make_shared<Reading>();
  if (open.store) {
    RECMETER_ASSIGN_OR_RETURN(Totals totals, runtime_.NoteFault(open.store->Wait()));
    result->snapshot.totals = std::make_shared<Totals>(std::move(totals));
    progress.NoteBackend(runtime_.engine().Backend());
  } else {
    RECMETER_ASSIGN_OR_RETURN(progress.schema, MakeSchema(/*has_keys=*/false));
    result->snapshot.totals = EmptyTotals(*progress.schema);
  }
  result->evaluation = open.id;
  result->missing_ranks = MissingRanks(open);
  result->incomplete = !result->missing_ranks.empty() || progress.dropped.rows > 0 || progress.refused.rows > 0 ||
                       (open.collector && open.collector->conflicting_rows() > 0);
  result->snapshot.revision = std::make_shared<Revision>(std::move(progress));
  result->step = open.step;
  if (open.collector) {
    if (open.has_ids) result->repeats = {open.collector->repeated_rows(), open.collector->conflicting_rows()};
    KeepRows(open, *result);
  }
  return result;
}

RowShelf::Label Evaluations::LabelOf(const Reading& result) const {
  return {.run_id = run_.run->id,
          .name = result.EvaluationName(),
          .has_ids = result.repeats.has_value(),
          .sealed = result.snapshot.progress().time};
}

// It precedes the result's record, after which the log lets the rows go.
void Evaluations::KeepRows(Open& open, Reading& result) {
  const absl::Status status = Aside([&]() -> absl::Status {
    kept::Table table = std::move(*std::exchange(open.collector, nullptr)).Finish();
    if (table.columns.empty()) return absl::OkStatus();
    RECMETER_ASSIGN_OR_RETURN(result.kept_rows, shelf_.Keep(LabelOf(result), std::move(table)));
    return absl::OkStatus();
  });
  if (status.ok()) return;
  Log(open.has_ids && limits_.kept_evaluations > 0 ? LogLevel::kWarning : LogLevel::kInfo,
      absl::StrCat("run ", Quote(run_.run->name->Get()), " does not keep the rows of ", Describe(open.id), ": ",
                   status.message()));
}

void Evaluations::End(Open& open, absl::StatusOr<std::shared_ptr<const Reading>> result) {
  const std::string run = "run " + Quote(run_.run->name->Get());
  if (result.ok()) {
    Log(LogLevel::kInfo, absl::StrCat(run, " sealed ", Describe(open.id), " with ", open.rows, " rows",
                                      (*result)->incomplete ? ", incomplete" : ""));
  } else {
    Log(LogLevel::kWarning, absl::StrCat(run, " lost an evaluation: ", result.status().message()));
  }
  const auto idle = std::chrono::duration_cast<std::chrono::system_clock::duration>(Clock::now() - open.last_use);
  Remember({open.id, std::move(result), std::chrono::system_clock::now() - idle});
  // What a device fault has cost comes back from the log.
  if (runtime_.fault().ok() && journal_.Write({.ended_evaluations = {StoreEnded(ended_.back())}})) Publish();
  for (const Reply<Reading>& reply : open.waiting) Answer(reply, ended_.back());
  open.store.reset();  // Last, since it can take longer than the seal.
}

void Evaluations::Remember(Ended ended) {
  if (std::ssize(ended_) == limits_.sealed_evaluations) {
    if (const auto& oldest = ended_.front().result; oldest.ok()) shelf_.Discard((*oldest)->kept_rows);
    ended_.pop_front();
  }
  ended_.push_back(std::move(ended));
}

void Evaluations::Publish() {
  SnapshotCache::Results readable;
  for (const Ended& ended : ended_) {
    if (!ended.result.ok()) continue;
    readable.push_back(*ended.result);
    const Checkpoint place = readable.back()->snapshot.progress().Slowest();
    for (const Cut& cut : journal_.timeline().cuts()) {
      if (place.step == kBeforeAnyStep || !cut.Drops(place)) continue;
      const auto undone = std::make_shared<Reading>(**ended.result);
      undone->outdated =
          absl::StrCat("it was made at ", NameOf(place), ", and the run was since rewound to ", NameOf(cut.checkpoint));
      readable.back() = undone;
    }
  }
  snapshots_.PublishEvaluations(std::move(readable));
  PublishUnsealed();
}

void Evaluations::PublishUnsealed() {
  std::vector<SnapshotCache::Unsealed> unsealed;
  for (const auto& [target, open] : open_) {
    if (std::ranges::count(ended_, open.id, &Ended::id) == 0) unsealed.push_back({target.name});
  }
  for (const Ended& ended : ended_) {
    if (!ended.result.ok()) unsealed.push_back({ended.id.target.name, ended.last_use});
  }
  snapshots_.PublishUnsealed(std::move(unsealed));
}

void Evaluations::Answer(const Reply<Reading>& reply, const Ended& ended) {
  if (!ended.result.ok()) return reply.Send(ended.result.status());
  journal_.AfterSyncSoon(
      [reply, result = *ended.result](const absl::Status& synced) { reply.SendUnless(synced, *result); });
}

}  // namespace recmeter::server
