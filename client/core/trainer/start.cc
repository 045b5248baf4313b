#include "client/core/trainer/start.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_format.h"

namespace recmeter::client {
namespace {

WriterId NewWriterId() {
  std::random_device random;
  return WriterId(absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random()));
}

}  // namespace

absl::StatusOr<Member> Member::Create(uint32_t rank, uint32_t world_size, const std::string& launch_id,
                                      ring::Time process_start, absl::Time opened) {
  if (rank >= world_size) {
    return absl::InvalidArgumentError(absl::StrFormat("rank %d is not below world_size %d", rank, world_size));
  }
  if (launch_id.size() > LaunchId::kMostBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the launch id has %d bytes; the most is %d", launch_id.size(), LaunchId::kMostBytes));
  }
  return Member{.rank = rank,
                .world_size = world_size,
                .launch_id = LaunchId(launch_id),
                .process_start = process_start,
                .start_stamp = rank == 0 ? static_cast<uint64_t>(absl::ToUnixMicros(opened)) : 0};
}

void Start::Enrol(const Member& member) {
  const std::lock_guard lock(mu_);
  claim_.member = member;
}

void Start::AddTo(const std::string& run_id) {
  const std::lock_guard lock(mu_);
  claim_.own_run_id = RunId(run_id);
  claim_.trains = true;
  Announce(/*as_new_writer=*/true);
}

void Start::Join() {
  const std::lock_guard lock(mu_);
  if (claim_.generation == 0) Announce(/*as_new_writer=*/true);
}

void Start::Train() {
  const std::lock_guard lock(mu_);
  if (claim_.trains) return;
  claim_.trains = true;
  if (resumes_) {
    claim_.continues = Continuation::kByName;
    claim_.continued_in = claim_.generation + 1;
  }
  Announce(/*as_new_writer=*/resumes_);
}

uint64_t Start::BeginEvaluation(const std::string& name) {
  Join();
  const std::lock_guard lock(mu_);
  return evaluations_begun_[name]++;
}

Start::Saved Start::Save() {
  const std::lock_guard lock(mu_);
  if (loaded_ && IsStillLoaded()) return {.token = *loaded_};
  if (!HasUpdates()) return {.token = {.rank = claim_.member.rank}};
  SharedState& state = producer_.state();
  Saved saved;
  // Between two batches, so that the sender finds the checkpoint before it sends the next.
  producer_.Amend([&](Produced& produced) {
    produced.has_news = true;
    Checkpoints checkpoints = state.checkpoints.Load();
    auto& kept = checkpoints.kept;
    saved.is_new = checkpoints.count == 0 || kept[checkpoints.count - 1].step != produced.step;
    if (saved.is_new && checkpoints.count == kept.size()) {
      std::shift_left(kept.begin(), kept.end(), 1);
    } else if (saved.is_new) {
      ++checkpoints.count;
    }
    kept[checkpoints.count - 1] = produced;
    state.checkpoints.Store(checkpoints);
    saved.token = {.step = produced.step,
                   .rank = claim_.member.rank,
                   .submitted_rows = (produced.submitted() - claim_.began.submitted()).rows};
  });
  producer_.ring().header().news.Ring();
  if (const Seat seat = state.SeatOf(claim_); seat.place == Place::kTraining) {
    saved.token.run_id = seat.run_id;
    saved.token.attempt = seat.attempt;
  } else {
    saved.token.SetWriter(claim_.writer_id.str());
  }
  return saved;
}

bool Start::EndsTraining(const Token& token) const {
  const std::lock_guard lock(mu_);
  return claim_.trains && !token.is_of_nothing() && NeedsNewWriter(token);
}

void Start::Load(const Token& token, ring::Time rewind_deadline) {
  const std::lock_guard lock(mu_);
  const bool as_new_writer = NeedsNewWriter(token);
  const Seat seat = producer_.state().SeatOf(claim_);
  claim_.own_run_id = claim_.trains && seat.place == Place::kTraining ? seat.run_id : RunId();
  claim_.trains = token.is_of_nothing();
  claim_.continues = token.is_of_nothing() ? Continuation::kNone : Continuation::kByToken;
  claim_.continued_in = claim_.generation + 1;
  claim_.token = token;
  claim_.rewind_deadline = rewind_deadline;
  resumes_ = false;
  loaded_ = token;
  batches_at_loading_ = producer_.state().produced.Load().submitted().batches;
  producer_.state().checkpoints.Store({});
  Announce(as_new_writer, token.step);
}

bool Start::HasUpdates() const { return producer_.state().produced.Load().submitted().batches > batches_at_loading_; }

bool Start::IsStillLoaded() const {
  const Seat seat = producer_.state().SeatOf(claim_);
  return !HasUpdates() && !(seat.settled == claim_.continued_in && seat.was_refused);
}

// An attempt rewinds once, and keeps its own rows. Ranks that make the same calls decide this alike.
bool Start::NeedsNewWriter(const Token& token) const {
  if (token.is_of_nothing()) return HasUpdates() || claim_.continues != Continuation::kNone;
  return loaded_ != token || !IsStillLoaded();
}

void Start::Announce(bool as_new_writer, std::optional<int64_t> step) {
  producer_.Amend([&](Produced& produced) {
    if (as_new_writer || claim_.generation == 0) {
      claim_.writer_id = NewWriterId();
      claim_.began = produced;
      evaluations_begun_.clear();
    }
    produced.has_news = true;
    produced.generation = ++claim_.generation;
    if (step) {
      produced.has_step = *step != Token::kNoStep;
      produced.step = produced.has_step ? *step : 0;
      produced.step_updates = 0;
    }
    producer_.state().claim.Store(claim_);
  });
  producer_.ring().header().news.Ring();
}

}  // namespace recmeter::client
