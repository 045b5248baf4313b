#include "server/journal/records.h"

#include <algorithm>
#include <span>

#include "metrics/status_macros.h"
#include "metrics/validation.h"

namespace recmeter::server {
namespace {

using std::chrono::system_clock;

}  // namespace

absl::Status MalformedRecord(const std::string& what) { return absl::DataLossError("a record is malformed: " + what); }

std::vector<std::string_view> StoreParts(const Batch& batch, Entry& entry) {
  std::vector<std::string_view> payload;
  for (const BatchView& view : batch.parts()) {
    if (view.rows == 0) continue;
    StoredPart& part = entry.parts.emplace_back(StoredPart{.rows = view.rows});
    const auto add = [&](ColumnRole role, uint32_t task, const ColumnView& column) {
      part.columns.push_back({role, task, column.dtype, column.bytes.size()});
      payload.emplace_back(reinterpret_cast<const char*>(column.bytes.data()), column.bytes.size());
    };
    for (uint32_t task = 0; task < view.tasks.size(); ++task) {
      const TaskColumnsView& columns = view.tasks[task];
      add(ColumnRole::kPredictions, task, columns.predictions);
      add(ColumnRole::kLabels, task, columns.labels);
      if (columns.weights) add(ColumnRole::kWeights, task, *columns.weights);
    }
    if (view.grouping_keys) add(ColumnRole::kGroupingKeys, 0, *view.grouping_keys);
    if (view.example_ids) add(ColumnRole::kExampleIds, 0, *view.example_ids);
    for (const NamedColumnView& input : view.inputs) {
      add(ColumnRole::kInput, 0, input.column);
      part.columns.back().name = input.name;
    }
  }
  return payload;
}

absl::StatusOr<std::vector<BatchView>> ViewParts(const Entry& entry, std::string_view payload) {
  const uint32_t source = entry.origin ? SourceOf(entry.origin->rank) : entry.source;
  std::vector<BatchView> views;
  for (const StoredPart& part : entry.parts) {
    if (part.rows <= 0 || part.rows > std::ssize(payload)) return MalformedRecord("a batch has no room for its rows");
    BatchView& view = views.emplace_back(BatchView{.rows = part.rows, .source = source});
    for (const StoredColumn& stored : part.columns) {
      if (stored.dtype > Dtype::kInt64 || stored.task > view.tasks.size() || stored.bytes > payload.size()) {
        return MalformedRecord("a column is out of place");
      }
      const ColumnView column{stored.dtype, std::as_bytes(std::span(payload.substr(0, stored.bytes)))};
      payload.remove_prefix(stored.bytes);
      if (stored.task == view.tasks.size()) view.tasks.emplace_back();
      TaskColumnsView& task = view.tasks[stored.task];
      if (stored.role == ColumnRole::kPredictions) task.predictions = column;
      if (stored.role == ColumnRole::kLabels) task.labels = column;
      if (stored.role == ColumnRole::kWeights) task.weights = column;
      if (stored.role == ColumnRole::kGroupingKeys) view.grouping_keys = column;
      if (stored.role == ColumnRole::kExampleIds) view.example_ids = column;
      if (stored.role == ColumnRole::kInput && stored.name) view.inputs.push_back({*stored.name, column});
    }
  }
  return views;
}

absl::Status CheckStoredParts(const Plan& plan, const std::vector<BatchView>& parts) {
  int64_t rows = 0;
  for (const BatchView& part : parts) {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan, part));
    RECMETER_RETURN_IF_ERROR(CheckSegments(plan, part, rows));
    rows += part.rows;
  }
  return CheckBatchRows(plan, rows);
}

StoredCounts StoreCounts(const RunProgress& progress) {
  StoredCounts counts{.sequence = progress.sequence,
                      .time = progress.time,
                      .grouping_keys = progress.schema->config().grouping_keys,
                      .rows = progress.rows,
                      .dropped = progress.dropped,
                      .refused = progress.refused,
                      .gaps = progress.gaps.spans,
                      .late_rows = progress.late_rows};
  if (progress.last_batch) counts.last_batch = system_clock::now() - (Clock::now() - *progress.last_batch);
  return counts;
}

StoredAttempt StoreAttempt(const Attempt& attempt) { return {attempt.number, attempt.world_size, attempt.launch_id}; }

absl::Status RestoreCounts(const StoredCounts& counts, RunProgress& progress) {
  if (counts.rows < 0) return MalformedRecord("a count of rows is negative");
  progress.sequence = counts.sequence;
  progress.time = counts.time;
  progress.rows = counts.rows;
  progress.dropped = counts.dropped;
  progress.refused = counts.refused;
  progress.late_rows = counts.late_rows;
  for (const Gaps::Span& span : counts.gaps) {
    if (span.first < 0 || span.last < span.first) return MalformedRecord("a gap is out of place");
  }
  progress.gaps.spans = counts.gaps;
  if (counts.last_batch) {
    const system_clock::time_point now = system_clock::now();
    progress.last_batch = Clock::now() - (now - std::clamp(*counts.last_batch, system_clock::time_point(), now));
  }
  return absl::OkStatus();
}

absl::Status RestoreRanks(const std::optional<StoredAttempt>& attempt, const std::vector<RankState>& ranks,
                          const Limits& limits, RunProgress& progress) {
  if (attempt) {
    if (attempt->world_size > std::max(limits.world_size, kMostRanks)) {
      return MalformedRecord("an attempt has too many ranks");
    }
    progress.attempt = std::make_shared<Attempt>(Attempt{attempt->number, attempt->world_size, attempt->launch_id,
                                                         std::vector<std::atomic<Time>>(attempt->world_size)});
    progress.ranks.clear();
  }
  for (const RankState& rank : ranks) {
    if (rank.rank >= progress.attempt->world_size) return MalformedRecord("a rank is not in its attempt");
    progress.attempt->last_message[rank.rank] = Clock::now();
    ElementOfRank(progress.ranks, rank.rank) = rank;
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
