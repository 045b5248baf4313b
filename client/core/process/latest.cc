#include "client/core/process/latest.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "client/core/seating.h"

namespace recmeter::client {
namespace {

constexpr absl::Duration kInterval = absl::Milliseconds(500);
constexpr ring::Duration kPause = std::chrono::seconds(1);
// After so many that nobody has read, one comes only now and then.
constexpr int kFirstSnapshots = 8;
constexpr ring::Duration kSlowPause = std::chrono::seconds(10);

}  // namespace

Latest::Latest(std::shared_ptr<const Connection> connection, SenderSettings settings, const ring::Ring& ring,
               AnswerSink& link)
    : connection_(std::move(connection)), settings_(std::move(settings)), ring_(ring), link_(link) {
  std::thread([this] { Work(); }).detach();
}

void Latest::Follow(uint64_t generation, const std::string& run_id) {
  Answer news;
  news.head["connected"] = true;
  link_.Send(news);
  const std::lock_guard lock(mu_);
  next_ = {.generation = generation, .run_id = run_id};
  if (call_ != nullptr) call_->Cancel();
  moved_.notify_one();
}

void Latest::Quicken() {
  const std::lock_guard lock(mu_);
  is_read_ = true;
  if (!is_slow_) return;
  next_ = next_.value_or(subject_);
  if (call_ != nullptr) call_->Cancel();
  moved_.notify_one();
}

Answer Latest::Offer(v1::Snapshot offered, uint64_t generation, bool is_own) const {
  Answer answer(std::move(offered));
  const auto& snapshot = static_cast<const v1::Snapshot&>(*answer.message);
  if (!std::ranges::equal(snapshot.tasks(), settings_.config.tasks(), {}, &v1::TaskSnapshot::name,
                          &v1::TaskConfig::name)) {
    return answer;
  }
  const auto has_invalid_rows = [](const v1::TaskSnapshot& task) { return task.invalid_rows().ByteSizeLong() > 0; };
  answer.head["latest"] = {{"generation", generation},
                           {"own", is_own},
                           {"run_id", snapshot.run_id()},
                           {"sequence", snapshot.sequence()},
                           {"has_invalid_rows", std::ranges::any_of(snapshot.tasks(), has_invalid_rows)}};
  return answer;
}

void Latest::Work() {
  while (true) {
    std::unique_lock lock(mu_);
    const auto has_moved = [&] { return next_.has_value(); };
    moved_.wait(lock, has_moved);
    subject_ = std::exchange(next_, std::nullopt).value_or(Subject());
    is_slow_ = false;
    lock.unlock();
    RunCalls calls(*connection_, settings_.run);
    if (subject_.run_id.empty() && !OpenByName(calls, settings_.config).value_or(true)) continue;
    for (bool moved = false; !moved; lock.unlock()) {
      Watch();  // The stream of batches reports what is wrong.
      lock.lock();
      moved = moved_.wait_for(lock, is_slow_ ? kSlowPause : kPause, has_moved);
    }
  }
}

void Latest::Watch() {
  v1::WatchSnapshotsRequest request;
  request.set_run(settings_.run);
  request.set_run_id(subject_.run_id);
  request.set_rank(SharedState::Of(ring_).claim.Load().member.rank);
  *request.mutable_interval() = ToProto(kInterval);
  WatchCall call(connection_, request);
  std::unique_lock lock(mu_);
  call_ = &call;
  for (int received = 1; !next_; ++received) {
    lock.unlock();
    absl::StatusOr<v1::Snapshot> snapshot = call.Next(absl::InfiniteDuration());
    Answer answer =
        snapshot.ok() ? Offer(std::move(*snapshot), subject_.generation, !subject_.run_id.empty()) : Answer();
    if (!snapshot.ok() && !absl::IsCancelled(snapshot.status()))
      answer.head["unwatched"] = std::string(snapshot.status().message());
    if (!answer.head.empty()) link_.Send(answer);
    lock.lock();
    is_slow_ = !is_read_ && (is_slow_ || received == kFirstSnapshots);
    if (!snapshot.ok() || is_slow_) break;
  }
  call_ = nullptr;
}

}  // namespace recmeter::client
