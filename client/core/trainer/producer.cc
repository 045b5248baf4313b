#include "client/core/trainer/producer.h"

#include <algorithm>
#include <limits>
#include <thread>
#include <utility>

#include "client/core/trainer/status_macros.h"

namespace recmeter::client {
namespace {

// Less than this is left for the reader to find, since waking it would cost a training step a system call.
constexpr int64_t kWorthWakingBytes = 512 << 10;
constexpr int64_t kWorthWakingShare = 32;  // Of the ring.
// A daemon repeats only so many refusals on a new stream, so it may not read far ahead of a sender that is frozen.
constexpr uint64_t kLongestUnwatched = 128;
// A caller whose signals wait for its return is not kept longer.
constexpr ring::Duration kLongestSpin = std::chrono::milliseconds(50);
constexpr ring::Duration kLongestSpinForAnswer = std::chrono::milliseconds(2);

// Returns the `step_updates` of the update's record.
int64_t Advance(Produced& produced, const ring::Form& form, const Update& update) {
  if (!form.target.is_training()) return update.is_whole ? 1 : 0;
  const int64_t next = produced.step + (produced.step < std::numeric_limits<int64_t>::max() ? 1 : 0);
  if (const int64_t step = update.step.value_or(next); !produced.has_step || step > produced.step) {
    produced.has_step = true;
    produced.step = step;
    produced.step_updates = 0;
  }
  return update.is_whole ? ++produced.step_updates : 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Producer>> Producer::Create(ring::Schema schema, int64_t usual_bytes,
                                                           int64_t most_bytes) {
  CLIENT_ASSIGN_OR_RETURN(ring, ring::Ring::Create(std::max(usual_bytes, most_bytes)));
  std::unique_ptr<Producer> producer(new Producer(std::move(schema), std::move(ring)));
  producer->state().usual_bytes = usual_bytes < most_bytes ? usual_bytes : producer->ring().capacity_bytes();
  return producer;
}

std::optional<int64_t> Producer::FindRoom(int64_t bytes) const {
  const ring::Position last = state().produced.Load().last;
  const ring::Position freed = state().consumed.Load().freed;
  const auto if_before = [&](int64_t offset, int64_t end) {
    return offset + bytes <= end ? std::optional(offset) : std::nullopt;
  };
  if (freed.sequence >= last.sequence) return if_before(ring::kFirstOffset, ring_->bytes());
  const int64_t oldest = ring_->OffsetAfter(freed);
  if (last.end <= oldest) return if_before(last.end, oldest);
  if (const auto next = if_before(last.end, ring::kFirstOffset + state().usual_bytes)) return next;
  return if_before(ring::kFirstOffset, oldest);
}

std::optional<int64_t> Producer::Reserve(const ring::Form& form) const {
  const std::optional<int64_t> offset = FindRoom(form.bytes);
  if (offset) ring_->SetLanded(*offset, false);
  return offset;
}

int64_t Producer::Publish(int64_t offset, const ring::Form& form, const Update& update, bool landed) {
  if (landed) ring_->SetLanded(offset, true);
  int64_t step = 0;
  bool is_worth_waking = false;
  Amend([&](Produced& produced) {
    const int64_t step_updates = Advance(produced, form, update);
    step = produced.step;
    produced.last = {.sequence = produced.last.sequence + 1, .end = offset + form.bytes};
    if (form.target.is_training()) produced.queued.Add(form.rows);
    // The daemon maps only the usual part, so a larger record goes on the stream.
    const bool is_larger = produced.last.end > state().usual_end();
    const bool waits_for_news =
        std::exchange(produced.has_news, is_larger) || is_larger || produced.last.sequence % kLongestUnwatched == 0;
    ring_->Publish(produced.last.sequence, offset, step, step_updates, waits_for_news, form);
    unannounced_bytes_ += form.bytes;
    is_worth_waking = unannounced_bytes_ >= state().usual_bytes / kWorthWakingShare ||
                      (landed && unannounced_bytes_ >= kWorthWakingBytes);
    if (is_worth_waking) unannounced_bytes_ = 0;
  });
  is_worth_waking ? ring_->header().news.Ring() : ring_->header().news.RingSoftly();
  return step;
}

int64_t Producer::Drop(const ring::Form& form, const Update& update) {
  int64_t step = 0;
  Amend([&](Produced& produced) {
    Advance(produced, form, update);
    step = produced.step;
    if (!form.target.is_training()) return;
    produced.has_news = true;
    produced.dropped.Add(form.rows);
    produced.dropped_after = produced.last.sequence;
  });
  ring_->header().news.RingSoftly();
  return step;
}

bool Producer::WaitForRoom(const ring::Form& form, ring::Time deadline) {
  const uint32_t seen = state().room.count();
  const uint64_t freed = state().consumed.Load().freed.sequence;
  if (FindRoom(form.bytes)) return true;
  if (stalled_at_ == static_cast<int64_t>(freed) || ring::Clock::now() >= deadline) {
    stalled_at_ = static_cast<int64_t>(freed);
    return false;
  }
  state().Hurry(freed + 1);
  if (WaitUntilLanded(freed + 1, deadline)) state().room.Wait(seen, deadline);
  return true;
}

bool Producer::WaitUntilLanded(uint64_t sequence, ring::Time deadline) {
  const auto have_landed = [&] {
    const std::lock_guard lock(mu_);
    const ring::Position freed = state().consumed.Load().freed;
    if (landed_.sequence < freed.sequence) landed_ = freed;
    // Another thread may be overwriting a record that has been freed meanwhile. The next look then begins past it.
    while (landed_.sequence < sequence && ring_->HasLandedAfter(landed_)) {
      const absl::StatusOr<ring::Record> record = ring_->ReadAfter(landed_, schema_);
      if (!record.ok() || state().consumed.Load().freed.sequence > landed_.sequence) return false;
      landed_ = record->position();
    }
    return landed_.sequence >= sequence;
  };
  deadline = std::min(deadline, ring::Clock::now() + kLongestSpin);
  bool landed = false;
  while (!(landed = have_landed()) && ring::Clock::now() < deadline) std::this_thread::yield();
  ring_->header().news.Ring();
  return landed;
}

std::string_view Producer::AskDaemon(int64_t reads, ring::Time deadline) {
  const Produced produced = state().produced.Load();
  if (!state().is_mapped || produced.has_news || !produced.has_step) return {};
  state().Hurry(produced.last.sequence);
  ring::Desk& desk = ring_->header().desk;
  desk.sequence = produced.last.sequence;
  desk.step = produced.step;
  desk.step_updates = produced.step_updates;
  desk.reads = reads;
  const uint64_t question = ++desk.asked;
  ring_->header().news.Ring();  // The daemon wakes while the GPU is still copying.
  if (!WaitUntilLanded(produced.last.sequence, deadline)) return {};
  const ring::Time landed_at = ring::Clock::now();
  deadline = std::min(deadline, landed_at + ring::kLongestQuestion);
  for (uint32_t seen = desk.bell.count(); desk.answered != question; seen = desk.bell.count()) {
    const ring::Time now = ring::Clock::now();
    if (now >= deadline || !state().is_mapped) return {};
    now < landed_at + kLongestSpinForAnswer ? std::this_thread::yield() : desk.bell.Wait(seen, deadline);
  }
  const int64_t bytes = std::clamp<int64_t>(desk.answer_bytes, 0, ring::kFirstOffset - ring::kAnswerOffset);
  if (bytes > 0 && state().seat.Load().keeps_nothing) covered_.Store(produced.queued);
  return {reinterpret_cast<const char*>(ring_->data() + ring::kAnswerOffset), static_cast<size_t>(bytes)};
}

Consumed Producer::consumed() const {
  Consumed consumed = state().consumed.Load();
  const Tally covered = covered_.Load() - consumed.discarded;
  if (covered.batches > consumed.acknowledged.batches) consumed.acknowledged = covered;
  return consumed;
}

}  // namespace recmeter::client
