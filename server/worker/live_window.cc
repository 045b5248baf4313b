#include "server/worker/live_window.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/queries/layer.h"
#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// Forgetting a border costs at most a snapshot that a reader then has to wait for.
constexpr size_t kMostBorders = 64;

constexpr Duration kLongestUnflushed = std::chrono::milliseconds(500);
constexpr Duration kShortestPollDelay = std::chrono::microseconds(200);
// An engine that computes on demand never reports, so polling has to end.
constexpr Duration kPollFor = std::chrono::seconds(1);

// As MostWindowRowsOnCpu says.
bool MayBeFitted(const RunProgress& run) {
  return run.schema->config().window_rows == kDefaultWindowRows && run.run->backend == "cpu";
}

}  // namespace

absl::Status LiveWindow::Open(const Plan& plan) {
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<Window> window,
                            runtime_.Allocate([&] { return OpenWindowOn(runtime_.engine(), plan); }));
  if (parked_) RECMETER_RETURN_IF_ERROR(runtime_.Allocate([&] { return parked_->Restore(*window); }));
  parked_.reset();
  window_ = std::move(window);
  snapshots_.SetSource([this](Depth depth) { return Wait(depth); });
  return absl::OkStatus();
}

void LiveWindow::Close() {
  borders_.clear();
  needs_flush_ = false;
  append_time_ = {};
  if (window_) snapshots_.SetSource(nullptr);
  window_.reset();
}

absl::Status LiveWindow::Park() {
  RECMETER_RETURN_IF_ERROR(Flush());
  RECMETER_ASSIGN_OR_RETURN(parked_, runtime_.NoteFault(ParkedWindow::Save(*window_)));
  Close();
  return absl::OkStatus();
}

absl::StatusOr<LifetimeState> LiveWindow::SaveLifetime() {
  RECMETER_RETURN_IF_ERROR(Flush());
  return runtime_.NoteFault(window_->SaveLifetime());
}

absl::Status LiveWindow::RestoreLifetime(const LifetimeState& state) {
  return runtime_.NoteFault(window_->RestoreLifetime(state));
}

void LiveWindow::ForgetRevisions(int64_t rows) {
  borders_.clear();
  reported_rows_ = rows;
}

absl::Status LiveWindow::Append(const std::vector<BatchView>& parts) {
  RECMETER_RETURN_IF_ERROR(Allocate([&] { return window_->Reserve(parts); }));
  const Time start = Clock::now();
  if (!needs_flush_) first_unflushed_ = start;
  bool begun = false;
  const bool is_whole = parts.size() == 1 && parts.front().rows > 0;  // As most are, which then need no copy.
  const std::vector<BatchView> with_rows = is_whole ? std::vector<BatchView>() : PartsWithRows(parts);
  for (const BatchView& part : is_whole ? parts : with_rows) {
    const absl::Status status = window_->Append(part);
    RECMETER_RETURN_IF_ERROR(begun ? Require(status) : runtime_.NoteFault(status));
    begun = needs_flush_ = true;
  }
  append_time_ += Clock::now() - start;
  return absl::OkStatus();
}

absl::Status LiveWindow::AppendNew(const Batch& batch, const BatchPlace& place, uint32_t world_size,
                                   const std::function<void()>& show_changes) {
  if (!observer_ || batch.rows() == 0) return Append(batch.parts());
  const PointRequest request = observer_->WantedBefore(place, batch.rows());
  if (request.ends_point) show_changes();
  if (request.read) {
    const Time start = Clock::now();
    Wait(*request.read).IgnoreError();  // The point can do without, and the runtime keeps a fault.
    observer_->NoteRead(*request.read, Clock::now() - start);
    RECMETER_RETURN_IF_ERROR(runtime_.fault());
  }
  window_->Mark(observer_->BeginBatch(place, world_size));
  const absl::Status status = Append(batch.parts());
  window_->Mark(0);
  if (status.ok()) observer_->NoteAppended(batch.rows());
  PassOnPortions();
  return status;
}

void LiveWindow::PassOnPortions() {
  if (!observer_) return;
  if (const Portions portions = window_->TakePortions(); !portions.list.empty()) observer_->NotePortions(portions);
}

void LiveWindow::Note(const std::shared_ptr<const Revision>& revision) {
  if (observer_) observer_->NoteRevision(revision);
  const int64_t rows = revision->progress().rows;
  if (!window_ || rows == reported_rows_) return;
  if (!borders_.empty() && borders_.back().revision->progress().rows == rows) {
    borders_.back().revision = revision;
    return;
  }
  if (borders_.size() == kMostBorders) {
    // The engine is likeliest to report where it was flushed.
    const auto unflushed = std::ranges::find(borders_, false, &Border::flushed);
    borders_.erase(unflushed == borders_.end() ? borders_.begin() : unflushed);
  }
  borders_.push_back({revision});
}

absl::Status LiveWindow::Flush() {
  if (!std::exchange(needs_flush_, false)) return absl::OkStatus();
  if (!borders_.empty()) borders_.back().flushed = true;
  last_flush_ = Clock::now();
  const absl::Status status = window_->Flush();
  runtime_.counters().replays.Add(std::exchange(append_time_, {}) + (Clock::now() - last_flush_));
  return Require(status);
}

Time LiveWindow::FlushLater() const {
  const Time due = first_unflushed_ + kLongestUnflushed;
  return needs_flush_ && Clock::now() < due ? due : kNever;
}

Time LiveWindow::Poll() {
  if (borders_.empty()) return kNever;
  absl::StatusOr<std::optional<Totals>> totals = window_->Poll();
  if (!Require(totals.status()).ok()) return kNever;
  PassOnPortions();
  if (std::optional<Totals>& ready = *totals) Publish(*std::move(ready));
  const Time now = Clock::now();
  const Duration waited = now - last_flush_;
  return borders_.empty() || needs_flush_ || waited > kPollFor ? kNever : now + std::max(waited, kShortestPollDelay);
}

absl::Status LiveWindow::Wait(Depth depth) {
  const Time start = Clock::now();
  RECMETER_ASSIGN_OR_RETURN(Totals totals, runtime_.NoteFault(window_->Wait(depth)));
  runtime_.counters().passes.Add(Clock::now() - start);
  RECMETER_RETURN_IF_ERROR(Flush());  // It finds nothing left, and counts the replay.
  const std::shared_ptr<const Revision> now = snapshots_.Now();
  if (totals.rows != now->progress().rows || totals.depth < depth) {
    return Require(absl::InternalError(
        absl::StrCat("totals of ", totals.rows, " rows do not answer a read of ", now->progress().rows)));
  }
  borders_.clear();
  reported_rows_ = totals.rows;
  Publish(Snapshot{now, std::make_shared<Totals>(std::move(totals))});
  return absl::OkStatus();
}

absl::StatusOr<Answer> LiveWindow::WaitAnswer(const Question& question) {
  RECMETER_RETURN_IF_ERROR(Flush());
  RECMETER_ASSIGN_OR_RETURN(std::vector<Sums> sums, Allocate([&] { return window_->WaitAnswer(question); }));
  Answer answer{question, snapshots_.Now(), std::move(sums)};
  if (MayBeFitted(answer.revision->progress())) {
    RECMETER_ASSIGN_OR_RETURN(const Totals totals, runtime_.NoteFault(window_->Wait(Depth::kStreaming)));
    answer.window_rows = totals.window_rows;
  }
  return answer;
}

absl::Status LiveWindow::Reset() {
  ForgetRevisions(0);
  parked_.reset();
  needs_flush_ = false;
  return window_ ? Require(window_->Reset()) : absl::OkStatus();
}

absl::Status LiveWindow::Require(const absl::Status& status) {
  return status.ok() ? status : runtime_.NoteFault(absl::InternalError(status.message()));
}

void LiveWindow::Publish(const Snapshot& snapshot) {
  PassOnPortions();
  if (observer_) observer_->NoteSnapshot(snapshot);
  if (snapshot.totals->window_rows < snapshot.progress().WindowRows() && MayBeFitted(snapshot.progress())) {
    fitted_rows_ = snapshot.totals->window_rows;
  }
  snapshots_.Publish(snapshot);
}

void LiveWindow::Publish(Totals totals) {
  reported_rows_ = totals.rows;
  std::shared_ptr<const Revision> last_reached;
  while (!borders_.empty() && borders_.front().revision->progress().rows <= totals.rows) {
    last_reached = std::move(borders_.front().revision);
    borders_.pop_front();
  }
  // Totals that end inside a batch belong to no revision.
  if (last_reached && last_reached->progress().rows == totals.rows) {
    Publish(Snapshot{last_reached, std::make_shared<Totals>(std::move(totals))});
  }
}

}  // namespace recmeter::server
