#include "server/run/reads.h"

#include <algorithm>
#include <utility>

namespace recmeter::server {

template <typename T>
bool Reads::HasRoomFor(const Reply<T>& reply) {
  const auto full = [&] { return std::ssize(reads_) + std::ssize(questions_) >= limits_.waiting_calls; };
  if (full()) ForgetAnswered();
  if (!full()) return true;
  reply.Send(LimitError("too many reads are waiting for the run", "waiting_calls", limits_.waiting_calls));
  return false;
}

void Reads::Add(const Question& question, Reply<Answer> reply) {
  if (HasRoomFor(reply)) questions_.push_back({question, std::move(reply)});
}

void Reads::Add(ReadRequest request, Depth depth, Reply<Reading> reply) {
  if (!HasRoomFor(reply)) return;
  Attempt& attempt = *snapshots_.Now()->progress().attempt;
  if (const std::optional<StepWait>& wait = request.step_wait;
      wait && wait->attempt == attempt.number && wait->rank && *wait->rank < attempt.world_size) {
    attempt.last_read[*wait->rank] = wait->point();
  }
  reads_.push_back({std::move(request), depth, std::move(reply)});
  // The read binds to the attempt and the revision of its arrival, not to those at the end of the turn.
  Advance(reads_.back(), snapshots_.Now()->progress(), Clock::now());
}

Needs Reads::Advance() {
  Needs needs;
  needs.pass = !questions_.empty();
  if (reads_.empty()) return needs;
  const std::shared_ptr<const Revision> revision = snapshots_.Now();
  const Time now = Clock::now();
  ForgetAnswered();
  for (Read& read : reads_) {
    if (!read.due_sequence) needs.turn_at = std::min(needs.turn_at, Advance(read, revision->progress(), now));
    needs.pass = needs.pass || read.due_sequence;
  }
  return needs;
}

Time Reads::Advance(Read& read, const RunProgress& progress, Time now) const {
  if (std::optional<StepWait>& wait = read.request.step_wait) {
    if (wait->attempt == 0) wait->attempt = progress.attempt->number;
    if (absl::Status status = progress.CheckAttempt(wait->attempt); !status.ok()) {
      read.reply.Send(std::move(status));
      return kNever;
    }
    if (now < wait->deadline && (wait->attempt == 0 || !progress.RanksBefore(wait->point()).empty())) {
      return wait->deadline;
    }
  }
  read.due_sequence = progress.sequence;
  if (const std::optional<ChangeWait>& wait = read.request.change_wait) {
    if (now < wait->not_before || progress.sequence <= wait->after_sequence) {
      read.due_sequence.reset();
      return now < wait->not_before ? wait->not_before : kNever;
    }
    const Snapshot cached = snapshots_.Latest(read.depth);
    if (cached.progress().sequence > wait->after_sequence && cached.revision->Age() <= read.request.max_age) {
      read.due_sequence = cached.progress().sequence;
    }
  }
  return kNever;
}

void Reads::Serve(const std::function<absl::Status(Depth)>& wait) {
  std::optional<Depth> depth;
  bool passive = true;
  for (const Read& read : reads_) {
    if (read.due_sequence && !read.reply.Sent() && !TryAnswer(read)) {
      depth = std::max(read.depth, depth.value_or(read.depth));
      passive = passive && read.request.passive;
    }
  }
  if (!depth) return;
  const absl::Status status = passive ? snapshots_.Refresh(*depth) : wait(*depth);
  for (const Read& read : reads_) {
    if (read.due_sequence && !read.reply.Sent() && !TryAnswer(read)) read.reply.Send(status);
  }
}

void Reads::ServeQuestion(const std::function<absl::StatusOr<Answer>(const Question&)>& answer) {
  while (!questions_.empty()) {
    const Asked asked = std::move(questions_.front());
    questions_.pop_front();
    if (!asked.reply.Sent()) return asked.reply.Send(answer(asked.question));
  }
}

bool Reads::TryAnswer(const Read& read) const {
  Snapshot snapshot = snapshots_.Latest(read.depth);
  if (snapshot.progress().sequence < read.due_sequence) return false;
  Reading reading{.snapshot = std::move(snapshot), .wanted = read.request.wanted};
  if (const std::optional<StepWait>& wait = read.request.step_wait) {
    const RunProgress& progress = reading.snapshot.progress();
    if (wait->attempt != 0 && wait->attempt != progress.attempt->number) {
      read.reply.Send(progress.CheckAttempt(wait->attempt));
      return true;
    }
    reading.missing_ranks = progress.RanksBefore(wait->point());
    reading.incomplete = !reading.missing_ranks.empty() || progress.attempt->number == 0;
  }
  read.reply.Send(std::move(reading));
  return true;
}

void Reads::Fail(const absl::Status& reason) {
  for (const Read& read : reads_) read.reply.Send(reason);
  reads_.clear();
  for (const Asked& asked : questions_) asked.reply.Send(reason);
  questions_.clear();
}

void Reads::ForgetAnswered() {
  std::erase_if(reads_, [](const Read& read) { return read.reply.Sent(); });
  std::erase_if(questions_, [](const Asked& asked) { return asked.reply.Sent(); });
}

}  // namespace recmeter::server
