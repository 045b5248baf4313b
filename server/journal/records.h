#pragma once

// What a run's log says. record_codec.cc, metric_fields.h and lifetime_codec.cc give each field's tag, in the encoding
// of server/storage/fields.h.
//
// A segment begins with a Record of the whole run and then a lifetime state. Each further Record is one change, and a
// batch's columns are its payload, end to end. An extract has a border, a lifetime state that may be empty, and copies
// of training batches' Records. The latest Manifest says which files the log consists of. An extract is synced before a
// Manifest names it, and a file is deleted only once a Manifest without it is synced, and the sync mark too.
//
// A record holds results, not requests: the new state of whatever a change touched. So reading it back takes no
// decision again, and gives the same run under other limits and in later releases.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/lifetime_state.h"
#include "server/journal/stretch.h"
#include "server/model/messages.h"
#include "server/model/snapshot.h"

namespace recmeter::server {

struct RunDescription {
  std::string name;
  std::string id;
  std::chrono::system_clock::time_point create_time;
  RunConfig config;
};

enum class ColumnRole : uint8_t { kPredictions, kLabels, kWeights, kGroupingKeys, kInput, kExampleIds };

struct StoredColumn {
  ColumnRole role = ColumnRole::kPredictions;
  uint32_t task = 0;
  Dtype dtype = Dtype::kFloat32;
  uint64_t bytes = 0;
  std::optional<std::string> name;  // Of an input.
};

struct StoredPart {
  int64_t rows = 0;
  std::vector<StoredColumn> columns;  // In the order of the record's payload.
};

// Where in a job something happened.
struct EntryOrigin {
  Checkpoint place;
  uint32_t world_size = 0;
  std::optional<uint32_t> rank;
};

// An accepted batch or a reset.
struct Entry {
  std::optional<EntryOrigin> origin;  // Unset for a writer without membership.
  bool reset = false;
  std::optional<EvaluationId> evaluation;
  std::vector<StoredPart> parts;
  uint32_t source = 0;  // Of an evaluation's batch, as in BatchView.
};

struct RankShare {
  uint32_t rank = 0;
  int64_t rows = 0;
  std::optional<int64_t> step;            // Of training rows only.
  std::optional<int64_t> submitted_rows;  // Of an evaluation only.
};

// Sums up the training entries that no rewind has dropped.
struct RowHistory {
  int64_t rows = 0;  // Since the last reset.
  // All the rows, and a window's worth for each reset: a window owes nothing to what lies a window's worth back.
  int64_t position = 0;
  Checkpoint furthest{.step = kBeforeAnyStep};
  // These two are of the attempt of `furthest`.
  uint32_t world_size = 0;
  std::vector<RankShare> shares;  // By rank.

  int64_t window_from = 0;  // As in RunProgress.
};

// A rewind, as a rule for reading the segments before it.
struct Cut {
  Checkpoint checkpoint;
  uint64_t attempt = 0;   // Which asked for it.
  uint64_t segment = 0;   // The first one after it.
  uint64_t sequence = 0;  // The run's first after it.

  bool Drops(const Checkpoint& place) const { return place > checkpoint && place.attempt < attempt; }
};

// What only the first record of a segment has.
struct SegmentBorder {
  RunDescription run;
  RowHistory history;
  uint64_t oldest_segment = 0;  // Version 1 only: older ones were already on their way out.
  std::vector<Cut> cuts;
  RowHistory at_checkpoint;  // Of the last cut.
};

struct StoredAttempt {
  uint64_t number = 0;
  uint32_t world_size = 0;
  std::string launch_id;
};

struct StoredCounts {
  uint64_t sequence = 0;
  std::chrono::system_clock::time_point time;
  std::optional<std::chrono::system_clock::time_point> last_batch;
  std::optional<bool> grouping_keys;
  int64_t rows = 0;
  Tally dropped;
  Tally refused;
  std::vector<Gaps::Span> gaps;
  int64_t late_rows = 0;
};

struct StoredWriter {
  std::string id;
  std::optional<Membership> membership;
  uint64_t settled_through = 0;
  Tally dropped;
  Tally refused;
  std::vector<Refusal> new_refusals;
};

struct StoredOpenEvaluation {
  EvaluationId id;
  uint64_t first_segment = 0;
  std::optional<bool> grouping_keys;
  int64_t rows = 0;
  Tally refused;
  std::vector<RankShare> shares;
  bool has_ids = false;
  std::optional<int64_t> step;
  bool step_is_given = false;
};

struct StoredEndedEvaluation {
  EvaluationId id;
  absl::Status failure;  // With one, only `counts.time` is set: when the evaluation was last used.
  StoredCounts counts;
  StoredAttempt attempt;
  std::vector<RankState> ranks;
  Totals totals;
  bool incomplete = false;
  std::vector<uint32_t> missing_ranks;
  std::optional<int64_t> step;
  std::optional<Repeats> repeats;
};

// What stays of a checkpoint whose window the log has let go of.
struct SavedCheckpoint {
  RowHistory history;
  RowHistory at_checkpoint;
  std::string lifetime;  // Encoded.
};

// One change. The first record of a segment is the change from nothing to the whole run.
struct Record {
  std::optional<SegmentBorder> border;
  std::optional<StoredCounts> counts;
  std::optional<StoredAttempt> attempt;  // It begins, without the ranks and the open evaluations of the one before.
  std::vector<RankState> ranks;
  std::vector<StoredWriter> writers;
  std::vector<StoredOpenEvaluation> open_evaluations;
  std::vector<StoredEndedEvaluation> ended_evaluations;
  std::optional<Checkpoints> checkpoints;
  std::optional<Entry> entry;
  std::vector<SliceName> slice_names;
  std::optional<Manifest> manifest;
};

std::string EncodeStored(const RunDescription& run);
std::string EncodeStored(const Record& record);
std::string EncodeStored(const LifetimeState& lifetime);
std::string EncodeStored(const SavedCheckpoint& saved);

// These and ViewParts give DATA_LOSS for what no release has written.
absl::StatusOr<RunDescription> DecodeDescription(std::string_view bytes);
absl::StatusOr<Record> DecodeRecord(std::string_view bytes);
absl::StatusOr<LifetimeState> DecodeLifetime(std::string_view bytes);
absl::StatusOr<SavedCheckpoint> DecodeSavedCheckpoint(std::string_view bytes);

// Lists the batch's columns in `entry`. Returns the payload, which points into the batch.
std::vector<std::string_view> StoreParts(const Batch& batch, Entry& entry);

// The views point into both. Their shape is not checked.
absl::StatusOr<std::vector<BatchView>> ViewParts(const Entry& entry, std::string_view payload);

// An engine of `plan` can take the parts of a batch that was read back.
absl::Status CheckStoredParts(const Plan& plan, const std::vector<BatchView>& parts);

absl::Status MalformedRecord(const std::string& what);

StoredCounts StoreCounts(const RunProgress& progress);
StoredAttempt StoreAttempt(const Attempt& attempt);

// All but the grouping keys, which are a matter of the schema.
absl::Status RestoreCounts(const StoredCounts& counts, RunProgress& progress);

// Nobody is connected afterwards.
absl::Status RestoreRanks(const std::optional<StoredAttempt>& attempt, const std::vector<RankState>& ranks,
                          const Limits& limits, RunProgress& progress);

}  // namespace recmeter::server
