#include <algorithm>
#include <string>
#include <variant>

#include "server/rpc/codec.h"
#include "server/rpc/tags.h"

namespace recmeter::server {
namespace {

// Fills in a Duration or, with the time since the epoch, a Timestamp.
template <typename Message>
void EncodeTime(std::chrono::nanoseconds time, Message& out) {
  time = std::max(time, std::chrono::nanoseconds::zero());
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  out.set_seconds(seconds.count());
  out.set_nanos(static_cast<int32_t>((time - seconds).count()));
}

void EncodeRanks(const RunProgress& progress, google::protobuf::RepeatedPtrField<v1::RankState>& out) {
  for (const RankState& rank : progress.ranks) Encode(rank, *progress.attempt, *out.Add());
}

void EncodeId(const EvaluationId& id, v1::EvaluationId& out) {
  out.set_attempt(id.attempt);
  out.set_name(id.target.name);
  out.set_ordinal(id.target.ordinal);
}

void EncodeValues(const std::vector<NamedValue>& values, google::protobuf::RepeatedPtrField<v1::MetricValue>& out) {
  for (const NamedValue& value : values) Encode(value, *out.Add());
}

void EncodeSlices(const Slices& slices, const RunProgress& progress, v1::TaskSnapshot& out) {
  for (const Slice& slice : slices.largest) {
    v1::Slice& added = *out.add_slices();
    added.set_value(slice.value);
    added.set_name(progress.slice_names.Of(*progress.schema, slice.column, slice.value));
    added.set_column(progress.schema->slice_columns()[slice.column].name);
    added.set_rows(slice.rows);
    EncodeValues(slice.values, *added.mutable_window());
  }
  out.set_omitted_slices(slices.omitted);
}

void EncodeTask(const Reading& reading, size_t task, v1::TaskSnapshot& out) {
  out.set_name(reading.snapshot.progress().schema->config().tasks[task].name);
  EncodeValues(reading.Values(task, Scope::kWindow), *out.mutable_window());
  EncodeValues(reading.Values(task, Scope::kLifetime), *out.mutable_lifetime());
  EncodeSlices(reading.SlicesOf(task), reading.snapshot.progress(), out);
  const InvalidRows& invalid = reading.snapshot.totals->tasks[task].invalid_rows;
  out.mutable_invalid_rows()->set_weight(invalid.weight);
  out.mutable_invalid_rows()->set_prediction(invalid.prediction);
  out.mutable_invalid_rows()->set_label(invalid.label);
}

void EncodeInfo(const RunProgress& progress, v1::RunInfo& out) {
  const RunIdentity& run = *progress.run;
  out.set_name(run.name->Get());
  out.set_run_id(run.id);
  Encode(*progress.schema, out);
  EncodeTags(*run.name->tags(), *out.mutable_config()->mutable_tags());
  out.set_backend(run.backend);
  if (run.device) out.set_device(*run.device);
  EncodeTime(run.create_time.time_since_epoch(), *out.mutable_create_time());
  out.set_rows(progress.rows);
  if (progress.last_batch) EncodeTime(Clock::now() - *progress.last_batch, *out.mutable_idle());
  out.set_attempt(progress.attempt->number);
  out.set_world_size(progress.attempt->world_size);
  out.set_start_stamp(progress.StartStamp());
}

}  // namespace

void Encode(const NamedValue& value, v1::MetricValue& out) {
  out.set_name(std::string(value.name));
  if (const auto* number = std::get_if<double>(&value.value)) {
    out.set_value(*number);
  } else if (const auto* count = std::get_if<int64_t>(&value.value)) {
    out.set_count(*count);
  } else {
    out.set_undefined(std::string(std::get<Undefined>(value.value).reason));
  }
}

void Encode(const RankState& rank, const Attempt& attempt, v1::RankState& out) {
  out.set_rank(rank.rank);
  if (rank.step) out.set_step(*rank.step);
  out.set_rows(rank.rows);
  out.set_dropped_rows(rank.dropped_rows);
  out.set_reported_dropped_rows(rank.reported_dropped_rows);
  out.set_connected(rank.connected);
  out.set_closed(rank.closed);
  EncodeTime(Clock::now() - attempt.last_message[rank.rank].load(), *out.mutable_idle());
  out.set_late_rows(rank.late_rows);
}

void Encode(const Reading& reading, v1::Snapshot& out) {
  EncodeShared(reading, out);
  EncodeForReader(reading, out);
  EncodeRanks(reading.snapshot.progress(), *out.mutable_ranks());
}

void EncodeForReader(const Reading& reading, v1::Snapshot& out) {
  EncodeTime(reading.snapshot.revision->Age(), *out.mutable_age());
  if (reading.incomplete) out.set_incomplete(true);
  out.mutable_missing_ranks()->Add(reading.missing_ranks.begin(), reading.missing_ranks.end());
  out.set_outdated(reading.outdated);
}

void EncodeShared(const Reading& reading, v1::Snapshot& out) {
  const RunProgress& progress = reading.snapshot.progress();
  out.set_run(progress.run->name->Get());
  out.set_run_id(progress.run->id);
  out.set_sequence(progress.sequence);
  if (const auto& spread = progress.schema->config().spread) {
    out.set_tasks_elsewhere(static_cast<uint32_t>(spread->other_tasks.size()));
  }
  out.set_rows(progress.rows);
  out.set_window_rows(reading.snapshot.totals->window_rows);
  out.set_backend(progress.run->backend);
  EncodeTime(progress.time.time_since_epoch(), *out.mutable_time());
  for (size_t task = 0; task < reading.snapshot.totals->tasks.size(); ++task)
    EncodeTask(reading, task, *out.add_tasks());
  out.set_attempt(progress.attempt->number);
  out.set_world_size(progress.attempt->world_size);
  out.set_start_stamp(progress.StartStamp());
  out.set_dropped_rows(progress.dropped.rows);
  out.set_dropped_batches(progress.dropped.batches);
  out.set_refused_rows(progress.refused.rows);
  out.set_refused_batches(progress.refused.batches);
  if (!reading.evaluation) {
    out.set_incomplete(progress.LacksRows());
    out.set_late_rows(progress.late_rows);
    for (const uint32_t rank : progress.AbsentRanks()) out.add_absent_ranks(rank);
  }
  if (const int64_t step = progress.Slowest().step; step != kBeforeAnyStep) out.set_step(step);
  if (reading.evaluation) EncodeId(*reading.evaluation, *out.mutable_evaluation());
  if (reading.step) out.set_step(*reading.step);
  if (reading.repeats) {
    out.set_has_example_ids(true);
    out.set_repeated_rows(reading.repeats->rows);
    out.set_conflicting_rows(reading.repeats->conflicting_rows);
  }
}

void Encode(const Acknowledgement& acknowledgement, v1::Acknowledgement& out) {
  out.set_accepted_through(acknowledgement.accepted_through);
  out.set_durable_through(acknowledgement.durable_through);
  for (const Refusal& refusal : acknowledgement.refusals) {
    v1::Refusal& added = *out.add_refusals();
    added.set_sequence(refusal.sequence);
    added.set_code(refusal.reason.raw_code());
    added.set_message(std::string(refusal.reason.message()));
    added.set_rows(refusal.rows);
  }
  out.set_refused_batches(acknowledgement.refused.batches);
  out.set_refused_rows(acknowledgement.refused.rows);
  out.set_progress_count(acknowledgement.progress_count);
  for (const std::string& notice : acknowledgement.notices) out.add_notices(notice);
}

void Encode(const Joined& joined, const Limits& limits, v1::Joined& out) {
  out.set_run_id(joined.run_id);
  out.set_attempt(joined.attempt);
  Encode(joined.acknowledgement, *out.mutable_acknowledgement());
  out.set_max_message_bytes(limits.message_bytes);
  out.set_max_batch_bytes(limits.batch_bytes);
  out.set_stored(joined.stored);
  out.set_takes_batch_lists(true);
}

void Encode(const v1::OpenRunRequest& request, const OpenedRun& opened, v1::OpenRunResponse& out) {
  out.set_created(opened.created);
  v1::RunInfo& info = *out.mutable_run();
  if (request.for_start()) *info.mutable_requested_config() = request.config();
  if (opened.run) return Encode(*opened.run, info);
  info.set_name(request.run());
  Encode(*opened.wanted, info);
  info.set_conflict(std::string(opened.conflict.message()));
}

void Encode(const Started& started, v1::StartRunResponse& out) {
  out.set_run_id(started.run_id);
  out.set_attempt(started.attempt);
  out.set_origin_attempt(started.origin_attempt);
  out.set_guest(started.guest);
}

void Encode(const Rewound& rewound, v1::RewindRunResponse& out) {
  out.set_window_lost(rewound.window_lost);
  out.set_rows(rewound.rows);
  out.set_missing_rows(rewound.missing_rows);
  out.mutable_short_ranks()->Add(rewound.short_ranks.begin(), rewound.short_ranks.end());
}

void EncodeSummary(const Run& run, v1::RunInfo& out) {
  EncodeInfo(run.snapshots().Now()->progress(), out);
  out.set_damage(std::string(run.Damage().message()));
}

void Encode(const Run& run, v1::RunInfo& out) {
  const std::shared_ptr<const Revision> now = run.snapshots().Now();
  EncodeInfo(now->progress(), out);
  out.set_damage(std::string(run.Damage().message()));
  EncodeRanks(now->progress(), *out.mutable_ranks());
  for (const uint32_t rank : now->progress().AbsentRanks()) out.add_absent_ranks(rank);
  const Checkpoints& checkpoints = *now->progress().checkpoints;
  for (const auto& [checkpoint, position] : checkpoints.known) {
    const bool kept = std::ranges::binary_search(checkpoints.kept, checkpoint);
    v1::Checkpoint& added = kept ? *out.add_checkpoints() : *out.add_older_checkpoints();
    added.set_attempt(checkpoint.attempt);
    added.set_step(checkpoint.step);
  }
  for (const std::shared_ptr<const Reading>& result : run.Evaluations()) {
    if (result->evaluation) EncodeId(*result->evaluation, *out.add_evaluations());
  }
}

}  // namespace recmeter::server
