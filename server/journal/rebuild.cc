#include "server/journal/rebuild.h"

#include "metrics/sharing.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// Dropped entries show that a rank got past the checkpoint, and a route passes most of them by.
void AddLaterSteps(const RowHistory& later, uint64_t attempt, RowHistory& at_checkpoint) {
  if (later.furthest.attempt != attempt) return;
  for (const RankShare& share : later.shares) {
    if (share.step) AddEntry({.origin = {{{attempt, *share.step}, later.world_size, share.rank}}}, 0, at_checkpoint);
  }
}

absl::StatusOr<RebuiltRows> Replay(const Journal& journal, const Route& route, const Plan& plan, LiveWindow& window) {
  const Timeline& timeline = journal.timeline();
  RECMETER_ASSIGN_OR_RETURN(const RowHistory before, journal.ReadHistory(timeline.stretches()[route.start]));
  RebuiltRows rebuilt{before, before};
  LifetimeState lifetime;
  if (before.rows != 0) {
    RECMETER_ASSIGN_OR_RETURN(lifetime, journal.ReadLifetime(timeline.stretches()[route.start]));
  }
  RECMETER_RETURN_IF_ERROR(OpenWindow(plan, lifetime, before, window));
  const Cut cut = route.cut.value_or(Cut{});
  const auto read = [&](const Entry& entry, const RawRecord& raw) -> absl::Status {
    if (entry.evaluation) return absl::OkStatus();
    if (entry.origin && !timeline.Counts(entry.origin->place, route.cut)) {
      if (entry.origin->place.attempt == cut.checkpoint.attempt) {
        AddEntry({.origin = entry.origin}, 0, rebuilt.at_checkpoint);
      }
      return absl::OkStatus();
    }
    AddEntry(entry, timeline.window_rows(), rebuilt.history);
    if (!entry.origin || entry.origin->place.attempt < cut.attempt) {
      AddEntry(entry, timeline.window_rows(), rebuilt.at_checkpoint);
    }
    if (rebuilt.history.rows == INT64_MAX) return MalformedRecord("the count of rows overflows");
    return ApplyEntry(plan, entry, raw.payload, window);
  };
  for (const size_t i : route.stretches) RECMETER_RETURN_IF_ERROR(journal.ReadStretch(timeline.stretches()[i], read));
  RECMETER_RETURN_IF_ERROR(window.Flush());
  window.ForgetRevisions(rebuilt.history.rows);
  AddLaterSteps(timeline.history(), cut.checkpoint.attempt, rebuilt.at_checkpoint);
  AddLaterSteps(timeline.at_checkpoint(), cut.checkpoint.attempt, rebuilt.at_checkpoint);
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

absl::Status ApplyEntry(const Plan& plan, const Entry& entry, std::string_view payload, LiveWindow& window) {
  RECMETER_ASSIGN_OR_RETURN(const std::vector<BatchView> parts, ViewParts(entry, payload));
  RECMETER_RETURN_IF_ERROR(CheckStoredParts(plan, parts));
  return entry.reset ? window.Reset() : window.Append(parts);
}

absl::StatusOr<RebuiltRows> RebuildWindow(const Journal& journal, const Route& route, const Plan& plan,
                                          LiveWindow& window) {
  window.Close();
  absl::StatusOr<RebuiltRows> rebuilt = Replay(journal, route, plan, window);
  if (!rebuilt.ok()) window.Close();
  return rebuilt;
}

absl::StatusOr<std::string> ScratchWindow::EncodeLifetime() {
  RECMETER_ASSIGN_OR_RETURN(const LifetimeState lifetime, window.SaveLifetime());
  return Aside([&] { return EncodeStored(lifetime); });
}

}  // namespace recmeter::server
