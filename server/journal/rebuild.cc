#include "server/journal/rebuild.h"

#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

absl::StatusOr<RebuiltRows> Replay(const Journal& journal, const Timeline& timeline, SegmentRange segments,
                                   const Plan& plan, LiveWindow& window) {
  const uint64_t start = segments.first;
  RebuiltRows rebuilt{timeline.HistoryBefore(start), timeline.HistoryBefore(start)};
  LifetimeState lifetime;
  if (rebuilt.history.rows != 0) {
    RECMETER_ASSIGN_OR_RETURN(lifetime, journal.ReadLifetime(start));
  }
  RECMETER_RETURN_IF_ERROR(OpenWindow(plan, lifetime, rebuilt.history, window));
  const Cut cut = timeline.cuts().empty() ? Cut{} : timeline.cuts().back();
  const auto read = [&](uint64_t segment, const Entry& entry, const std::vector<BatchView>& parts) -> absl::Status {
    if (entry.evaluation) return absl::OkStatus();
    if (timeline.Drops(segment, entry)) {
      if (entry.origin->place.attempt == cut.checkpoint.attempt) {
        AddEntry({.origin = entry.origin}, plan.window_rows, rebuilt.at_checkpoint);
      }
      return absl::OkStatus();
    }
    AddEntry(entry, plan.window_rows, rebuilt.history);
    if (!entry.origin || entry.origin->place.attempt < cut.attempt) {
      AddEntry(entry, plan.window_rows, rebuilt.at_checkpoint);
    }
    if (rebuilt.history.rows == INT64_MAX) return MalformedRecord("the count of rows overflows");
    RECMETER_RETURN_IF_ERROR(CheckStoredParts(plan, parts));
    return entry.reset ? window.Reset() : window.Append(parts);
  };
  RECMETER_RETURN_IF_ERROR(journal.ReadEntries(segments, read));
  RECMETER_RETURN_IF_ERROR(window.Flush());
  window.ForgetRevisions(rebuilt.history.rows);
  return rebuilt;
}

}  // namespace

absl::Status OpenWindow(const Plan& plan, const LifetimeState& lifetime, const RowHistory& history,
                        LiveWindow& window) {
  RECMETER_RETURN_IF_ERROR(window.Open(plan));
  if (history.rows == 0) return absl::OkStatus();
  if (lifetime.rows != history.rows || !CheckLifetime(plan, 0, lifetime).ok()) {
    return MalformedRecord("a lifetime state does not fit its run");
  }
  return window.RestoreLifetime(lifetime);
}

absl::StatusOr<RebuiltRows> RebuildWindow(const Journal& journal, const Timeline& timeline, SegmentRange segments,
                                          const Plan& plan, LiveWindow& window) {
  window.Close();
  absl::StatusOr<RebuiltRows> rebuilt = Replay(journal, timeline, segments, plan, window);
  if (!rebuilt.ok()) window.Close();
  return rebuilt;
}

}  // namespace recmeter::server
