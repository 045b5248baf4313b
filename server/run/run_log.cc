#include "server/run/run_log.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/journal/rewind.h"

namespace recmeter::server {

RunLog::RunLog(const Parts& parts, std::function<void()> show_changes)
    : parts_(parts),
      show_changes_(std::move(show_changes)),
      retention_(parts.progress, parts.runtime, parts.window, parts.journal,
                 {.first_needed_segment = [this] { return parts_.evaluations.FirstSegment(); },
                  .rotate = [this] { Rotate(); },
                  .notify = [this](const std::string& notice) { parts_.roster.Notify(notice); }}) {}

absl::Status RunLog::Load(uint64_t oldest_segment) {
  RECMETER_RETURN_IF_ERROR(parts_.journal.Load(oldest_segment, [&](const Record& record) { return Restore(record); }));
  retention_.NoteCheckpoints();
  const Timeline& timeline = parts_.journal.timeline();
  parts_.progress.window_from = timeline.history().window_from;
  if (const std::vector<Cut>& cuts = timeline.cuts(); !cuts.empty()) {
    parts_.progress.last_rewind = {cuts.back().checkpoint, cuts.back().sequence};
  }
  return absl::OkStatus();
}

absl::Status RunLog::Restore(const Record& record) {
  RunProgress& progress = parts_.progress;
  if (record.counts) {
    RECMETER_RETURN_IF_ERROR(RestoreCounts(*record.counts, progress));
    if (record.counts->grouping_keys != progress.schema->config().grouping_keys) {
      RunConfig decided = progress.schema->config();
      decided.grouping_keys = record.counts->grouping_keys;
      RECMETER_ASSIGN_OR_RETURN(progress.schema, RunSchema::Create(std::move(decided)));
    }
  }
  progress.slice_names.Add(record.slice_names);
  RECMETER_RETURN_IF_ERROR(parts_.roster.Restore(record));
  return parts_.evaluations.Restore(record);
}

Record RunLog::WholeState() const {
  Record record = parts_.roster.StoreAll();
  record.counts = StoreCounts(parts_.progress);
  record.slice_names = parts_.progress.slice_names.All();
  parts_.evaluations.StoreAll(record);
  return record;
}

absl::Status RunLog::BeginSegment(Timeline timeline, bool can_wait) {
  const Time begun = Clock::now();
  LifetimeState lifetime;
  if (parts_.progress.rows > 0) {
    RECMETER_RETURN_IF_ERROR(parts_.residence.Wake());
    RECMETER_ASSIGN_OR_RETURN(lifetime, parts_.window.SaveLifetime());
  }
  return parts_.journal.BeginSegment({WholeState(), std::move(lifetime), std::move(timeline), begun, can_wait});
}

void RunLog::RotateIfFull() {
  if (parts_.journal.stored() && parts_.journal.SegmentIsFull()) Rotate(/*can_wait=*/true);
}

void RunLog::Rotate(bool can_wait) {
  if (!parts_.journal.stored()) return;
  show_changes_();
  if (const absl::Status status = BeginSegment(parts_.journal.timeline(), can_wait); !status.ok()) {
    return Log(LogLevel::kDebug, absl::StrCat("run ", Quote(parts_.progress.run->name->Get()),
                                              " stays in its segment: ", status.message()));
  }
  retention_.Trim();
}

bool RunLog::Keep(uint64_t attempt, std::span<const int64_t> steps) {
  if (!parts_.journal.stored()) return false;
  bool kept = false;
  for (const int64_t step : steps) kept |= parts_.journal.timeline().Keep({attempt, step});
  if (kept) retention_.NoteCheckpoints();
  return kept;
}

absl::Status RunLog::Rewind(const RewindRequest& request) {
  absl::Status status = RewindRun(request, parts_.progress, parts_.journal, parts_.window,
                                  [this](Timeline timeline) { return BeginSegment(std::move(timeline)); });
  if (absl::IsDataLoss(status)) parts_.journal.Fail(status);
  if (status.ok()) retention_.NoteCheckpoints();
  return status;
}

}  // namespace recmeter::server
