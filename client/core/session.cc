#include "client/core/session.h"

#include <algorithm>
#include <utility>

namespace recmeter::client {
namespace {

// The daemon repeats this many refusals after a reconnect, so none goes uncounted.
constexpr uint64_t kMostUnanswered = 256;
// What is told after a record waits for it in a daemon that reads the ring, and holds up what is told next.
constexpr uint64_t kMostAheadOfDaemon = 8;
constexpr ring::Duration kBacklogReportInterval = std::chrono::milliseconds(500);
// Of the ring. With more than this waiting for the daemon's disk, the sender asks for a sync.
constexpr int64_t kUnsyncedShare = 4;
// More than the tags and lengths around a segment's name, or around the rest of a message.
constexpr int64_t kNameFramingBytes = 32;

}  // namespace

Session::Session(Backlog& backlog, SegmentNames& names, int names_file, const Ending& ending, const v1::Joined& joined,
                 int64_t mapped_bytes)
    : backlog_(backlog),
      names_(names),
      names_file_(names_file),
      ending_(ending),
      joined_(joined),
      mapped_bytes_(mapped_bytes),
      sent_(backlog.freed()),
      sync_asked_through_(sent_.sequence) {}

Session::Action Session::Next() {
  while (true) {
    // It comes first, so that the checkpoints and names that precede its records are seen.
    const Produced produced = backlog_.shared().produced.Load();
    if (produced.generation > backlog_.claim().generation) return End{};
    if (produced.generation < backlog_.claim().generation) return Wait{};
    if (!goal_ || sent_.sequence >= produced.last.sequence) {
      goal_ = {.produced = produced, .closed = ending_ == Ending::kClean};
    }
    if (std::optional<v1::Progress> progress = DueProgress()) return *std::move(progress);
    if (sent_.sequence >= produced.last.sequence) {
      return ending_ != Ending::kNotYet && held_.empty() && HasDelivered(produced) ? Action(End{}) : Wait{};
    }
    absl::StatusOr<ring::Record> record = backlog_.ring().ReadAfter(sent_, backlog_.schema());
    if (!record.ok()) return End{record.status()};
    if (record->sequence <= backlog_.accepted_through()) {  // On an earlier stream.
      Hold(*record);
      continue;
    }
    if (std::optional<v1::Progress> progress = ReportAhead(*record, produced)) return *std::move(progress);
    const bool is_mapped = record->position().end <= mapped_bytes_;
    const uint64_t unanswered = record->sequence - std::max(backlog_.accepted_through(), backlog_.freed().sequence);
    if (unanswered > (is_mapped ? kMostAheadOfDaemon : kMostUnanswered)) return Wait{.for_answer = !is_mapped};
    if (is_mapped && daemon_reads_ && !backlog_.ring().WaitsForNewsAfter(sent_)) {
      Hold(*record);
      continue;
    }
    if (is_mapped) {
      v1::Progress progress = Tell(std::nullopt, /*sync=*/false);
      progress.set_after_sequence(sent_.sequence);
      progress.set_read_ring_from(sent_.end);
      if (!std::exchange(daemon_reads_, true)) first_mapped_progress_ = confirmed_count_ + unconfirmed_.size();
      backlog_.shared().is_mapped = true;
      Hold(*record);
      return progress;
    }
    if (!backlog_.ring().HasLandedAfter(sent_)) return Wait{.for_landing = true};
    Hold(*record);
    return *std::move(record);
  }
}

std::optional<v1::Progress> Session::DueProgress() {
  names_.ReadFrom(names_file_);
  if (const std::vector<SegmentNames::Entry>& names = names_.entries(); names_sent_ < names.size()) {
    v1::Progress progress = Tell(std::nullopt, /*sync=*/false);
    const auto bytes_of = [](const SegmentNames::Entry& entry) {
      return kNameFramingBytes + std::ssize(entry.input) + std::ssize(entry.name);
    };
    int64_t room = joined_.max_message_bytes() - kNameFramingBytes;
    do {  // One that fits in no message is left out.
      const SegmentNames::Entry& entry = names[names_sent_];
      room -= bytes_of(entry);
      if (room < 0) continue;
      v1::SegmentName& added = *progress.add_segment_names();
      added.set_input(entry.input);
      added.set_value(entry.value);
      added.set_name(entry.name);
    } while (++names_sent_ < names.size() && bytes_of(names[names_sent_]) <= room);
    return progress;
  }
  // Each goes out ahead of the batches that followed it, so that the daemon still has the state before them.
  if (const std::vector<Produced> due = backlog_.CheckpointsAfter(announced_step_, sent_.sequence); !due.empty()) {
    announced_step_ = due.back().step;
    v1::Progress progress = Tell(Report{.produced = due.back(), .checkpoint_step = announced_step_}, /*sync=*/true);
    for (const Produced& checkpoint : due) progress.add_checkpoint_steps(checkpoint.step);
    return progress;
  }
  if (goal_ && sent_.sequence >= goal_->produced.last.sequence) {
    const Report report = *goal_;
    goal_.reset();
    if (!last_told_ || last_told_->closed != report.closed ||
        last_told_->produced.dropped.batches != report.produced.dropped.batches) {
      last_told_ = report;
      return Tell(report, /*sync=*/report.closed);
    }
  }
  return NeedsSync() ? std::optional(Tell(std::nullopt, /*sync=*/true)) : std::nullopt;
}

// Behind a backlog, the daemon's values would pass for complete until it had taken in the whole ring.
std::optional<v1::Progress> Session::ReportAhead(const ring::Record& record, const Produced& produced) {
  const ring::Time now = ring::Clock::now();
  const bool lags = record.form.target.is_training() && produced.last.sequence > record.sequence &&
                    now > backlog_told_at_ + kBacklogReportInterval;
  if (!lags && Missing(produced, backlog_.claim(), backlog_.seat()).batches <= drops_told_) return std::nullopt;
  backlog_told_at_ = now;
  return Tell(Report{.produced = produced, .is_ahead = true}, /*sync=*/false);
}

bool Session::NeedsSync() const {
  if (!joined_.stored() || held_.empty()) return false;
  const uint64_t hurried = backlog_.shared().hurry_through;
  const bool fills = held_bytes_ > backlog_.shared().usual_bytes / kUnsyncedShare;
  return (sync_asked_through_ < hurried && hurried <= sent_.sequence) ||
         (fills && sync_asked_through_ <= backlog_.freed().sequence);
}

v1::Progress Session::Tell(const std::optional<Report>& report, bool sync) {
  unconfirmed_.push_back(report);
  v1::Progress progress;
  progress.set_sync(sync);
  if (daemon_reads_ && !(report && report->is_ahead)) progress.set_after_sequence(sent_.sequence);
  if (sync) sync_asked_through_ = sent_.sequence;
  if (!report) return progress;
  const Produced& produced = report->produced;
  const Tally missing = Missing(produced, backlog_.claim(), backlog_.seat());
  drops_told_ = std::max(drops_told_, missing.batches);
  progress.set_dropped_batches(missing.batches);
  progress.set_dropped_rows(missing.rows);
  progress.set_dropped_after(missing.rows > 0 ? produced.dropped_after : 0);
  progress.set_closed(report->closed);
  if (report->is_ahead) {
    progress.set_queued_through(produced.last.sequence);
  } else if (produced.has_step && backlog_.claim().member.world_size > 0) {
    progress.set_step(produced.step);
    progress.set_step_updates(std::max<int64_t>(produced.step_updates, 1));
  }
  return progress;
}

void Session::OnAcknowledgement(const v1::Acknowledgement& acknowledgement) {
  for (; !unconfirmed_.empty() && confirmed_count_ < acknowledgement.progress_count(); ++confirmed_count_) {
    if (const std::optional<Report>& report = unconfirmed_.front(); report && report->checkpoint_step) {
      backlog_.NoteCheckpointsConfirmed(*report->checkpoint_step);
    } else if (report && !report->is_ahead) {
      confirmed_ = report;
    }
    unconfirmed_.pop_front();
  }
  FreeWhatIsDurable();
}

bool Session::HasDelivered(const Produced& produced) const {
  return std::max(backlog_.accepted_through(), backlog_.freed().sequence) >= produced.last.sequence && confirmed_ &&
         confirmed_->produced.dropped.batches >= produced.dropped.batches &&
         confirmed_->closed == (ending_ == Ending::kClean) && !backlog_.LacksCheckpointsThrough(produced.last.sequence);
}

void Session::Hold(const ring::Record& record) {
  sent_ = record.position();
  held_bytes_ += held_.emplace_back(record).bytes;
  FreeWhatIsDurable();
}

void Session::FreeWhatIsDurable() {
  for (; !held_.empty() && held_.front().position.sequence <= backlog_.durable_through(); held_.pop_front()) {
    held_bytes_ -= held_.front().bytes;
    backlog_.Free(held_.front());
  }
}

}  // namespace recmeter::client
