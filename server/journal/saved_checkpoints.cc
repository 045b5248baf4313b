#include "server/journal/saved_checkpoints.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// The states may take this share of the room for batches.
constexpr int64_t kSharesOfRoom = 4;

std::string FileName(const Checkpoint& checkpoint) {
  return absl::StrCat("checkpoint-", checkpoint.attempt, "-", checkpoint.step);
}

}  // namespace

absl::Status SaveCheckpoint(Journal& journal, const Route& route, const Plan& plan, Runtime& runtime) {
  ScratchWindow scratch(plan, runtime);
  RECMETER_ASSIGN_OR_RETURN(RebuiltRows rows, RebuildWindow(journal, route, scratch.plan, scratch.window));
  RECMETER_ASSIGN_OR_RETURN(std::string lifetime, scratch.EncodeLifetime());
  rows.history.window_from = rows.at_checkpoint.window_from = rows.history.rows;
  const SavedCheckpoint saved{std::move(rows.history), std::move(rows.at_checkpoint), std::move(lifetime)};
  return journal.log().Attach(FileName(route.cut->checkpoint), Aside([&] { return EncodeStored(saved); }));
}

std::vector<Checkpoint> ThinSavedCheckpoints(Journal& journal) {
  SegmentLog& log = journal.log();
  if (log.attachments().empty()) return {};
  std::map<std::string, int64_t> unknown = log.attachments();
  std::vector<std::pair<Checkpoint, int64_t>> sizes;
  int64_t bytes = 0;
  for (const Checkpoints::Mark& mark : journal.timeline().checkpoints().known) {
    if (const auto file = unknown.extract(FileName(mark.place))) {
      sizes.emplace_back(mark.place, file.mapped());
      bytes += file.mapped();
    }
  }
  for (const auto& [name, size] : unknown) log.Detach(name);
  const int64_t most_bytes = SaturatingAdd(journal.Room(), bytes) / kSharesOfRoom;
  std::vector<Checkpoint> lost;
  for (const auto& [checkpoint, size] : sizes) {
    if (bytes <= most_bytes) break;
    log.Detach(FileName(checkpoint));
    bytes -= size;
    if (!journal.timeline().HasWindowOf(checkpoint)) lost.push_back(checkpoint);
  }
  return lost;
}

absl::StatusOr<RebuiltRows> RestoreCheckpoint(const Journal& journal, const Checkpoint& checkpoint, const Plan& plan,
                                              LiveWindow& window) {
  const absl::StatusOr<std::string> bytes = journal.log().ReadAttachment(FileName(checkpoint));
  if (absl::IsNotFound(bytes.status())) {
    return absl::FailedPreconditionError(
        absl::StrCat("the checkpoint at ", NameOf(checkpoint), " is lost: ", bytes.status().message()));
  }
  RECMETER_RETURN_IF_ERROR(bytes.status());
  RECMETER_ASSIGN_OR_RETURN(SavedCheckpoint saved, DecodeSavedCheckpoint(*bytes));
  RECMETER_ASSIGN_OR_RETURN(const LifetimeState lifetime, Aside([&] { return DecodeLifetime(saved.lifetime); }));
  window.Close();
  if (absl::Status status = OpenWindow(plan, lifetime, saved.history, window); !status.ok()) {
    window.Close();
    return status;
  }
  window.ForgetRevisions(lifetime.rows);
  return RebuiltRows{std::move(saved.history), std::move(saved.at_checkpoint)};
}

}  // namespace recmeter::server
