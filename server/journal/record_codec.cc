// The tags of every stored field. None may ever change its meaning or its type.

#include "metrics/query_kinds.h"
#include "server/journal/metric_fields.h"

namespace recmeter::server {

// These enumerations are stored by number.
static_assert(static_cast<int>(Dtype::kInt64) == 6 && static_cast<int>(TaskKind::kMultilabel) == 5 && kLoss == 3);

// For a value that is stored in another form: `restore` gets the form back, when reading.
template <typename Field, typename Form>
void Convert(Field& field, uint8_t tag, Form form, const auto& restore) {
  field(tag, form);
  if constexpr (std::is_same_v<Field, FieldReader>) restore(std::move(form));
}

void Describe(auto& field, std::chrono::system_clock::time_point& value) {
  using std::chrono::nanoseconds;
  Convert(field, 1, int64_t{nanoseconds(value.time_since_epoch()).count()},
          [&](int64_t count) { value = std::chrono::system_clock::time_point(nanoseconds(count)); });
}

void Describe(auto& field, absl::Status& value) {
  const std::string message(value.message());
  Convert(field, 1, static_cast<uint8_t>(value.code()),
          [&](uint8_t code) { value = {static_cast<absl::StatusCode>(code), message}; });
  Convert(field, 2, message, [&](const std::string& text) { value = {value.code(), text}; });
}

void Describe(auto& f, RunDescription& v) { InOrder(f, v.name, v.id, v.create_time, v.config); }

void Describe(auto& f, Tally& v) { InOrder(f, v.batches, v.rows); }
void Describe(auto& f, Repeats& v) { InOrder(f, v.rows, v.conflicting_rows); }
void Describe(auto& f, Checkpoint& v) { InOrder(f, v.attempt, v.step); }
void Describe(auto& f, EvaluationId& v) { InOrder(f, v.attempt, v.target.name, v.target.ordinal); }
void Describe(auto& f, Membership& v) { InOrder(f, v.rank, v.world_size, v.launch_id, v.attempt); }
void Describe(auto& f, Refusal& v) { InOrder(f, v.sequence, v.reason, v.rows); }
void Describe(auto& f, Gaps::Span& v) { InOrder(f, v.first, v.last, v.from); }
void Describe(auto& f, RankState& v) {
  InOrder(f, v.rank, v.closed, v.step, v.rows, v.dropped_rows, v.step_updates, v.reported_dropped_rows, v.gap_ahead,
          v.has_backlog, v.late_rows, v.start_stamp);
}
void Describe(auto& f, RankShare& v) { InOrder(f, v.rank, v.rows, v.step, v.submitted_rows); }

void Describe(auto& f, StoredColumn& v) { InOrder(f, v.role, v.task, v.dtype, v.bytes, v.name); }
void Describe(auto& f, SliceName& v) { InOrder(f, v.value, v.name, v.input, v.parts); }
void Describe(auto& f, StoredPart& v) { InOrder(f, v.rows, v.columns); }
void Describe(auto& f, EntryOrigin& v) { InOrder(f, v.place, v.world_size, v.rank); }
void Describe(auto& f, Entry& v) { InOrder(f, v.origin, v.reset, v.evaluation, v.parts, v.source); }

void Describe(auto& f, RowHistory& v) {
  InOrder(f, v.rows, v.position, v.furthest, v.world_size, v.shares, v.window_from);
}
void Describe(auto& f, Cut& v) { InOrder(f, v.checkpoint, v.attempt, v.segment, v.sequence); }
void Describe(auto& f, SegmentBorder& v) { InOrder(f, v.run, v.history, v.oldest_segment, v.cuts, v.at_checkpoint); }

void Describe(auto& f, StoredAttempt& v) { InOrder(f, v.number, v.world_size, v.launch_id); }
void Describe(auto& f, StoredCounts& v) {
  InOrder(f, v.sequence, v.time, v.last_batch, v.grouping_keys, v.rows, v.dropped, v.refused, v.gaps, v.late_rows);
}
void Describe(auto& f, StoredWriter& v) {
  InOrder(f, v.id, v.membership, v.settled_through, v.dropped, v.refused, v.new_refusals);
}
void Describe(auto& f, StoredOpenEvaluation& v) {
  InOrder(f, v.id, v.first_segment, v.grouping_keys, v.rows, v.refused, v.shares, v.has_ids, v.step, v.step_is_given);
}
void Describe(auto& f, StoredEndedEvaluation& v) {
  InOrder(f, v.id, v.failure, v.counts, v.attempt, v.ranks, v.totals, v.incomplete, v.missing_ranks, v.step, v.repeats);
}
void Describe(auto& f, Checkpoints::Mark& v) { InOrder(f, v.place, v.position); }
void Describe(auto& f, Checkpoints& v) {
  InOrder(f, v.kept, v.newest_expired, v.newest_given_up, v.known, v.longest_gap);
}
void Describe(auto& f, SavedCheckpoint& v) { InOrder(f, v.history, v.at_checkpoint, v.lifetime); }
void Describe(auto& f, Stretch& v) {
  InOrder(f, v.segment, v.file, v.bytes, v.has_lifetime, v.position, v.furthest, v.window_is_empty, v.rows, v.row_bytes,
          v.evaluation_bytes, v.least, v.has_memberless);
}
void Describe(auto& f, Manifest& v) { InOrder(f, v.stretches, v.is_tidy); }
void Describe(auto& f, Record& v) {
  InOrder(f, v.border, v.counts, v.attempt, v.ranks, v.writers, v.open_evaluations, v.ended_evaluations, v.checkpoints,
          v.entry, v.slice_names, v.manifest);
}

std::string EncodeStored(const RunDescription& run) { return FieldWriter::Encode(run); }

std::string EncodeStored(const Record& record) { return FieldWriter::Encode(record); }

std::string EncodeStored(const SavedCheckpoint& saved) { return FieldWriter::Encode(saved); }

absl::StatusOr<SavedCheckpoint> DecodeSavedCheckpoint(std::string_view bytes) {
  return DecodeFields<SavedCheckpoint>(bytes);
}

absl::StatusOr<RunDescription> DecodeDescription(std::string_view bytes) {
  absl::StatusOr<RunDescription> run = DecodeFields<RunDescription>(bytes);
  if (!run.ok()) return run;
  for (const TaskConfig& task : run->config.tasks) {
    if (task.kind > kRankKind) return MalformedRecord("a task has an unknown kind");
  }
  return run;
}

absl::StatusOr<Record> DecodeRecord(std::string_view bytes) { return DecodeFields<Record>(bytes); }

}  // namespace recmeter::server
