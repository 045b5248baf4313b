#include "server/run/reads.h"

#include <algorithm>
#include <utility>

namespace recmeter::server {

template <typename T>
bool Reads::HasRoomFor(const Reply<T>& reply) {
  if (Count() >= std::min(forget_at_, limits_.waiting_calls)) {
    ForgetAnswered();
    forget_at_ = 2 * Count() + 1;
  }
  if (Count() < limits_.waiting_calls) return true;
  reply.Send(LimitError("too many reads are waiting for the run", "waiting_calls", limits_.waiting_calls));
  return false;
}

void Reads::Add(const Question& question, Reply<Answer> reply) {
  if (HasRoomFor(reply)) questions_.push_back({question, std::move(reply)});
}

void Reads::Add(ReadRequest request, Depth depth, Reply<Reading> reply) {
  if (!HasRoomFor(reply)) return;
  const std::shared_ptr<const Revision> revision = snapshots_.Now();
  const RunProgress& progress = revision->progress();
  Read read{.request = std::move(request), .depth = depth, .reply = std::move(reply)};
  const std::optional<StepWait>& wait = read.request.step_wait;
  if (!wait) return AwaitChange(std::move(read), progress, Clock::now());
  Attempt& attempt = *progress.attempt;
  if (wait->attempt == attempt.number && wait->rank && *wait->rank < attempt.world_size) {
    attempt.NoteRead(*wait->rank, wait->point());
  }
  AwaitStep(std::move(read), progress);
}

void Reads::AwaitStep(Read read, const RunProgress& progress) {
  StepWait& wait = read.request.step_wait.value();
  if (wait.attempt == 0) wait.attempt = progress.attempt->number;
  const auto place = at_steps_.try_emplace({wait.attempt, wait.step, wait.updates, wait.reads}).first;
  const Time deadline = wait.deadline;
  place->second.by_deadline.emplace(deadline, std::move(read));
  // The read binds to the attempt and the revision of its arrival, not to those at the end of the turn.
  Advance(place->second, progress, Clock::now());
  if (place->second.by_deadline.empty()) at_steps_.erase(place);
}

void Reads::AwaitChange(Read read, const RunProgress& progress, Time now) {
  read.due_sequence = progress.sequence;
  if (const std::optional<ChangeWait> wait = read.request.change_wait) {
    if (now < wait->not_before) return void(too_early_.emplace(wait->not_before, std::move(read)));
    if (progress.sequence <= wait->after_sequence) return unchanged_.push_back(std::move(read));
    const Snapshot cached = snapshots_.Latest(read.depth);
    if (cached.progress().sequence > wait->after_sequence && cached.revision->Age() <= read.request.max_age) {
      read.due_sequence = cached.progress().sequence;
    }
  }
  due_.push_back(std::move(read));
}

Needs Reads::Advance() {
  Needs needs;
  if (!at_steps_.empty() || !too_early_.empty() || !unchanged_.empty()) {
    const std::shared_ptr<const Revision> revision = snapshots_.Now();
    const RunProgress& progress = revision->progress();
    const Time now = Clock::now();
    // Those that came before the first attempt wait for it.
    while (progress.attempt->number != 0 && !at_steps_.empty() && std::get<0>(at_steps_.begin()->first) == 0) {
      auto early = at_steps_.extract(at_steps_.begin());
      for (auto& [deadline, read] : early.mapped().by_deadline) AwaitStep(std::move(read), progress);
    }
    for (auto it = at_steps_.begin(); it != at_steps_.end();) {
      needs.turn_at = std::min(needs.turn_at, Advance(it->second, progress, now));
      it = it->second.by_deadline.empty() ? at_steps_.erase(it) : std::next(it);
    }
    if (std::exchange(seen_sequence_, progress.sequence) != progress.sequence) {
      for (Read& read : std::exchange(unchanged_, {})) AwaitChange(std::move(read), progress, now);
    }
    while (!too_early_.empty() && too_early_.begin()->first <= now) {
      AwaitChange(std::move(too_early_.extract(too_early_.begin()).mapped()), progress, now);
    }
    if (!too_early_.empty()) needs.turn_at = std::min(needs.turn_at, too_early_.begin()->first);
  }
  while (!due_.empty() && due_.back().reply.Sent()) due_.pop_back();
  needs.pass = !due_.empty() || !questions_.empty();
  return needs;
}

Time Reads::Advance(StepReads& reads, const RunProgress& progress, Time now) {
  std::multimap<Time, Read>& waiting = reads.by_deadline;
  if (waiting.empty()) return kNever;
  const StepWait wait = waiting.begin()->second.request.step_wait.value();
  if (const absl::Status status = progress.CheckAttempt(wait.attempt); !status.ok()) {
    for (const auto& [deadline, read] : std::exchange(waiting, {})) read.reply.Send(status);
    return kNever;
  }
  const uint32_t world_size = progress.attempt->world_size;
  while (reads.arrived < world_size && progress.HasReached(reads.arrived, wait.point())) ++reads.arrived;
  const bool all_arrived = wait.attempt != 0 && reads.arrived == world_size;
  while (!waiting.empty() && (all_arrived || waiting.begin()->first <= now)) {
    Read read = std::move(waiting.extract(waiting.begin()).mapped());
    if (!all_arrived) read.missing_ranks = progress.RanksBefore(wait.point());
    AwaitChange(std::move(read), progress, now);
  }
  return waiting.empty() ? kNever : waiting.begin()->first;
}

void Reads::Serve(const std::function<absl::Status(Depth)>& wait) {
  std::optional<Depth> depth;
  bool passive = true;
  const std::vector<Read> due = std::exchange(due_, {});
  for (const Read& read : due) {
    if (!read.reply.Sent() && !TryAnswer(read)) {
      depth = std::max(read.depth, depth.value_or(read.depth));
      passive = passive && read.request.passive;
    }
  }
  if (!depth) return;
  const absl::Status status = passive ? snapshots_.Refresh(*depth) : wait(*depth);
  for (const Read& read : due) {
    if (!read.reply.Sent() && !TryAnswer(read)) read.reply.Send(status);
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
    reading.missing_ranks = read.missing_ranks;
    reading.incomplete = !reading.missing_ranks.empty() || wait->attempt == 0;
  }
  read.reply.Send(std::move(reading));
  return true;
}

void Reads::Fail(const absl::Status& reason) {
  for (const auto& [goal, reads] : std::exchange(at_steps_, {})) {
    for (const auto& [deadline, read] : reads.by_deadline) read.reply.Send(reason);
  }
  for (const auto& [time, read] : std::exchange(too_early_, {})) read.reply.Send(reason);
  for (const Read& read : std::exchange(unchanged_, {})) read.reply.Send(reason);
  for (const Read& read : std::exchange(due_, {})) read.reply.Send(reason);
  for (const Asked& asked : questions_) asked.reply.Send(reason);
  questions_.clear();
}

int64_t Reads::Count() const {
  size_t count = too_early_.size() + unchanged_.size() + due_.size() + questions_.size();
  for (const auto& [goal, reads] : at_steps_) count += reads.by_deadline.size();
  return static_cast<int64_t>(count);
}

void Reads::ForgetAnswered() {
  const auto is_answered = [](const Read& read) { return read.reply.Sent(); };
  const auto has_answered = [&](const auto& entry) { return is_answered(entry.second); };
  for (auto& [goal, reads] : at_steps_) std::erase_if(reads.by_deadline, has_answered);
  std::erase_if(too_early_, has_answered);
  std::erase_if(unchanged_, is_answered);
  std::erase_if(due_, is_answered);
  std::erase_if(questions_, [](const Asked& asked) { return asked.reply.Sent(); });
}

}  // namespace recmeter::server
