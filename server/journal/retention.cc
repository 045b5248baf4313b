#include "server/journal/retention.h"

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/journal/saved_checkpoints.h"

namespace recmeter::server {

void Retention::NoteLoad() {
  slowest_at_border_ = slowest_at_previous_border_ = run_.Slowest();
  NoteCheckpoints();
}

void Retention::NoteAnnouncement() {
  if (journal_.timeline().checkpoints().IsFull()) TellOfThinning();
  Trim();
}

void Retention::Trim() {
  // The slowest rank may still announce any step from its own on, and its news may trail its batches a little.
  DropBefore(journal_.FirstSegmentInUse(owner_.first_needed_segment(), {slowest_at_previous_border_, run_.Slowest()}));
}

void Retention::DropBefore(uint64_t segment) {
  if (segment > journal_.timeline().OldestSegment() && healthy() && window_.Flush().ok()) {
    const UnsavedCheckpoints unsaved = SaveCheckpoints(journal_, segment, run_.schema->plan(), runtime_);
    if (!healthy()) return;
    ForgetCheckpoints(unsaved.crowded);
    if (!unsaved.crowded.empty()) TellOfThinning();
    ForgetForWantOfRoom(unsaved.failed);
  }
  journal_.DropBefore(segment);
  if (healthy()) ForgetForWantOfRoom(ThinSavedCheckpoints(journal_));
}

void Retention::ForgetCheckpoints(const std::vector<Checkpoint>& lost) {
  if (lost.empty()) return;
  for (const Checkpoint& checkpoint : lost) journal_.timeline().Forget(checkpoint);
  journal_.Write({.checkpoints = journal_.timeline().checkpoints()});
  NoteCheckpoints();
}

void Retention::TellOfThinning() {
  if (std::exchange(told_attempt_, run_.attempt->number) == run_.attempt->number) return;
  owner_.notify(
      "the run has so many checkpoints that the daemon gives up some of the older ones, whose tokens then restore "
      "nothing; it keeps the latest, and others spread over the run");
}

void Retention::ForgetForWantOfRoom(const std::vector<Checkpoint>& lost) {
  if (lost.empty()) return;
  ForgetCheckpoints(lost);
  owner_.notify(absl::StrCat(
      "the daemon has no room for the lifetime values of the checkpoint at ", NameOf(lost.back()),
      lost.size() > 1 ? absl::StrCat(" and ", lost.size() - 1, " before it") : "", "; its token restores nothing now"));
}

void Retention::NoteCheckpoints() {
  run_.checkpoints = std::make_shared<Checkpoints>(journal_.timeline().checkpoints());
}

absl::Status Retention::MakeRoomForBatch(int64_t bytes) {
  if (!journal_.stored()) return absl::OkStatus();
  // Once a segment. A checkpoint is no use unless there is room to go on from it.
  if (!journal_.SegmentHasEntries()) FreeDisk(journal_.BytesToResume() + 2 * bytes);
  if (!journal_.CheckRoomForBatch(bytes).ok()) {
    if (journal_.SegmentIsFull() && journal_.CheckRoomForChange().ok()) owner_.rotate();
    journal_.WaitForDrops();
    if (!FreeDisk(bytes)) DropBefore(journal_.FirstSegmentInUse(owner_.first_needed_segment(), {}));
    journal_.WaitForDrops();
    if (journal_.CheckRoomForChange().ok()) ForgetForWantOfRoom(ThinSavedCheckpoints(journal_));
    if (journal_.failure().ok()) return journal_.CheckRoomForBatch(bytes);
  }
  return journal_.failure();
}

bool Retention::FreeDisk(int64_t bytes) {
  const std::optional<uint64_t> first = journal_.FirstSegmentWithRoomFor(bytes, owner_.first_needed_segment());
  if (!first || !journal_.failure().ok() || !journal_.CheckRoomForChange().ok()) return false;
  const std::vector<Checkpoint> expired = journal_.timeline().GiveUpBefore(*first);
  if (!expired.empty()) {
    NoteCheckpoints();
    if (!journal_.Write({.checkpoints = journal_.timeline().checkpoints()})) return false;
    Trim();
  }
  for (const Checkpoint& checkpoint : expired) {
    const std::string what = absl::StrCat(" gave up its checkpoint at ", NameOf(checkpoint), " for want of disk");
    Log(LogLevel::kWarning,
        absl::StrCat("run ", Quote(run_.run->name->Get()), what, ": make room, or raise --max-disk-bytes"));
    owner_.notify("the daemon" + what + "; its token restores the lifetime values at most");
  }
  DropBefore(*first);
  return true;
}

}  // namespace recmeter::server
