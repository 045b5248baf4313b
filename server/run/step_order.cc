#include "server/run/step_order.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

constexpr Duration kBetweenLooks = std::chrono::milliseconds(25);
// More time between two looks means that the daemon was busy or frozen, and the ranks may not be to blame.
constexpr Duration kLongestCountedWait = 4 * kBetweenLooks;
// A late rank has caught up once it trails the others by about this share of the longest wait. It might never draw
// level, if its link is longer than theirs.
constexpr int kCaughtUpShare = 10;
// In longest waits.
constexpr int kMostLeastLateness = 64;

}  // namespace

bool StepOrder::Applies() {
  Attempt& attempt = *progress_.attempt;
  if (attempt.number == attempt_) return !lines_.empty();
  attempt_ = attempt.number;
  lines_ = std::vector<Line>(attempt.world_size > 1 && longest_wait_ > Duration::zero() ? attempt.world_size : 0);
  for (std::set<StepKey>* set : {&free_, &held_, &awaited_}) set->clear();
  last_admitted_.reset();
  waiting_since_ = kNever;
  attempt.held_steps.assign(lines_.size(), kBeforeAnyStep);
  front_ = {};
  for (const RankState& rank : progress_.ranks) {  // Of an attempt that was loaded.
    if (rank.rows > 0) front_ = std::max(front_, {rank.step.value_or(kBeforeAnyStep), rank.step_updates, rank.rank});
  }
  for (uint32_t rank = 0; rank < lines_.size(); ++rank) File(rank);
  return !lines_.empty();
}

void StepOrder::Add(uint32_t rank, StreamMessage message) {
  Line& line = lines_[rank];
  if (message.batch) line.received_through = message.batch->sequence();
  line.messages.push_back({std::move(message), waited_});
  if (line.messages.size() == 1) File(rank);
}

void StepOrder::NoteConnection(uint32_t rank, const std::shared_ptr<Stream>& stream) {
  lines_[rank].stream = stream;
  lines_[rank].received_through = 0;
  File(rank);
}

const Stream* StepOrder::HeldStream(uint32_t rank) const {
  const std::deque<Held>& messages = lines_[rank].messages;
  return messages.empty() ? nullptr : messages.back().message.stream.get();
}

bool StepOrder::HasNext() {
  FileLastAdmitted();
  return !free_.empty() || (!held_.empty() && !MustWait(*held_.begin()));
}

std::optional<StepOrder::Admission> StepOrder::Next(bool waits) {
  if (!HasNext() && (waits || held_.empty())) return std::nullopt;
  const bool has_rows = free_.empty();
  const StepKey key = *(has_rows ? held_ : free_).begin();
  std::deque<Held>& messages = lines_[key.rank].messages;
  Admission admission{.message = std::move(messages.front().message), .is_late = has_rows && key < front_};
  messages.pop_front();
  last_admitted_ = key.rank;
  if (!has_rows) return admission;
  front_ = std::max(front_, key);
  if (waiting_since_ != kNever) CountWait(Clock::now());
  waiting_since_ = kNever;
  return admission;
}

void StepOrder::FileLastAdmitted() {
  if (const std::optional<uint32_t> rank = std::exchange(last_admitted_, std::nullopt)) File(*rank);
}

void StepOrder::File(uint32_t rank) {
  Line& line = lines_[rank];
  const RankState* const joined = progress_.FindRank(rank);
  const RankState state = joined != nullptr ? *joined : RankState{.rank = rank};
  int64_t& held_step = progress_.attempt->held_steps[rank];
  held_step = kBeforeAnyStep;
  if (!line.messages.empty()) {
    const std::optional<StepKey> key = KeyOf(line.messages.front().message, state);
    if (!key) return Move(line, &free_, {.rank = rank});
    NotePlace(line, *key);
    held_step = key->step;
    return Move(line, &held_, *key);
  }
  StepKey key{.step = state.step.value_or(kBeforeAnyStep), .update = state.step_updates, .rank = rank};
  if (state.step) NotePlace(line, key);
  key.update = SaturatingAdd(key.update, 1);
  Move(line, state.closed || line.is_late ? nullptr : &awaited_, key);
}

void StepOrder::Move(Line& line, std::set<StepKey>* set, const StepKey& key) {
  auto node = line.set != nullptr ? line.set->extract(line.key) : std::set<StepKey>::node_type();
  line.set = set;
  line.key = key;
  if (set == nullptr) return;
  if (node.empty()) {
    set->insert(key);
  } else {
    node.value() = key;
    set->insert(set->end(), std::move(node));
  }
}

std::optional<StepKey> StepOrder::KeyOf(const StreamMessage& message, const RankState& rank) const {
  const Batch* const batch = message.batch.get();
  if (batch == nullptr || batch->evaluation() || batch->rows() == 0 || !batch->defect().ok()) return std::nullopt;
  const Writer* const writer = roster_.WriterOf(*message.stream);
  if (writer == nullptr || batch->sequence() <= writer->settled_through) return std::nullopt;
  RankState after = rank;
  after.Reach(batch->step().value_or(rank.NextStep()), batch->step_updates());
  const bool is_piece = batch->step_updates() == 0;
  return StepKey{after.step.value_or(kBeforeAnyStep), SaturatingAdd(after.step_updates, is_piece ? 1 : 0), rank.rank};
}

void StepOrder::NotePlace(Line& line, const StepKey& key) {
  if (!line.is_late) return;
  const Time now = Clock::now();
  if (const Duration moment = longest_wait_ / kCaughtUpShare; now > noted_at_ + moment) {
    earlier_front_ = now < noted_at_ + 2 * moment ? noted_front_ : std::nullopt;
    noted_front_ = front_;
    noted_at_ = now;
  }
  const StepKey goal = earlier_front_.value_or(front_);
  if (now < line.late_until || std::tie(key.step, key.update) < std::tie(goal.step, goal.update)) return;
  line.is_late = false;
  line.caught_up_at = now;
}

bool StepOrder::MustWait(const StepKey& key) const {
  for (auto it = awaited_.begin(); it != awaited_.end() && *it < key; ++it) {
    if (!WaitsFor(it->rank, key)) return true;
  }
  return false;
}

bool StepOrder::WaitsFor(uint32_t rank, const StepKey& key) const {
  if (const std::optional<Reply<Reading>>& reply = lines_[rank].finishing; reply && !reply->Sent()) return true;
  const std::optional<StepPoint>& read = progress_.attempt->furthest_read;
  return read && read->step == key.step && read->updates >= key.update && progress_.HasReached(rank, *read);
}

void StepOrder::Release(const StepKey& through, Time deadline) {
  FileLastAdmitted();
  Line& line = lines_[through.rank];
  if (line.set == &held_ && deadline <= Clock::now() &&
      GiveUpBefore(std::min(line.key, through), through, /*is_past_bound=*/false)) {
    return;
  }
  line.release_through = through;
  line.release_at = deadline;
}

Time StepOrder::Advance() {
  if (HasNext()) return Clock::now();
  if (held_.empty()) {
    waiting_since_ = kNever;
    return kNever;
  }
  const Time now = Clock::now();
  CountWait(now);
  if (now < next_look_) return next_look_;
  next_look_ = now + kBetweenLooks;
  std::optional<StepKey> overdue;
  StepKey horizon;
  bool is_past_bound = false;
  for (const StepKey& key : held_) {
    const Line& line = lines_[key.rank];
    const Held& first = line.messages.front();
    first.message.stream->SendPostponed();
    // The wait for a rank that has been given up on is not held against the others.
    const Duration waited = waited_ - std::max(first.waited_before, waited_at_last_giving_up_);
    is_past_bound = is_past_bound || waited >= longest_wait_;
    const bool is_released = now >= line.release_at && key <= line.release_through;
    if (waited < longest_wait_ && !is_released) continue;
    overdue = key;
    horizon = std::max(horizon, is_released ? line.release_through : key);
  }
  if (!overdue) return next_look_;
  GiveUpBefore(*overdue, horizon, is_past_bound);
  return now;
}

void StepOrder::CountWait(Time now) {
  if (waiting_since_ != kNever) waited_ += std::min(now - waiting_since_, kLongestCountedWait);
  waiting_since_ = now;
}

bool StepOrder::IsExcused(Line& line, const StepKey& key, const StepKey& horizon) {
  const std::shared_ptr<Stream> stream = line.stream.lock();
  const uint64_t sent_through = stream ? stream->UnansweredThrough() : 0;
  if (sent_through <= line.received_through) return false;
  if (line.excused_for < key) {
    line.excused_for = horizon;
    line.excused_through = sent_through;
  }
  return line.received_through < line.excused_through;
}

bool StepOrder::GiveUpBefore(StepKey key, const StepKey& horizon, bool is_past_bound) {
  std::vector<uint32_t> late;
  bool are_all_late = true;
  for (auto it = awaited_.begin(); it != awaited_.end() && *it < key; ++it) {
    if (IsExcused(lines_[it->rank], key, horizon)) {
      are_all_late = false;
    } else {
      late.push_back(it->rank);
    }
  }
  if (late.empty()) return are_all_late;
  const Time now = Clock::now();
  for (const uint32_t rank : late) {
    Line& line = lines_[rank];
    const bool is_again = is_past_bound && line.caught_up_at > now - 2 * longest_wait_;
    line.least_lateness = is_again
                              ? std::clamp(2 * line.least_lateness, longest_wait_, kMostLeastLateness * longest_wait_)
                              : Duration::zero();
    line.late_until = now + line.least_lateness;
    line.is_late = true;
    Move(line, nullptr, {});
  }
  waited_at_last_giving_up_ = waited_;
  // The front is about to leap, so where it was says nothing.
  earlier_front_ = noted_front_ = std::nullopt;
  noted_at_ = now;
  Log(LogLevel::kDebug,
      absl::StrCat("run ", Quote(progress_.run->name->Get()), " goes on at step ", key.step, " without rank ", late[0],
                   late.size() > 1 ? absl::StrCat(" and ", late.size() - 1, " more") : ""));
  return are_all_late;
}

}  // namespace recmeter::server
