#include "server/history/track.h"

#include <algorithm>
#include <span>
#include <utility>

#include "metrics/voiding.h"

namespace recmeter::server {
namespace {

// Only the lifetime's sums and counts are filled in.
std::shared_ptr<const Totals> TotalsOfSums(const Plan& plan, const RunProgress& run,
                                           std::span<const RowSums> lifetime) {
  Totals totals{.rows = run.rows, .window_rows = run.WindowRows()};
  for (size_t task = 0; task < lifetime.size(); ++task) {
    const RowSums& sums = lifetime[task];
    totals.tasks.push_back(
        {.lifetime = sums.cell.sums, .invalid_rows = sums.invalid_rows, .lifetime_census = sums.census});
    ExcuseGrades(plan.tasks[task], totals.tasks.back());
  }
  return std::make_shared<Totals>(std::move(totals));
}

BatchPlace FurthestPlace(const RunProgress& run) {
  BatchPlace place{.attempt = run.attempt->number};
  for (const RankState& rank : run.ranks) place.step = std::max(place.step, rank.step);
  if (place.step || !run.last_rewind) return place;
  return {run.last_rewind->checkpoint.attempt, run.last_rewind->checkpoint.step};
}

}  // namespace

Track::Track(const Plan& plan, const HistoryOptions& options, const std::atomic<int64_t>& busy_runs)
    : plan_(plan), busy_runs_(busy_runs), table_(plan.tasks.size()), judge_(plan), drafts_(options) {}

BatchPlace Track::Resolve(const BatchPlace& place) const { return place.step || !front_.step ? place : front_; }

PointRequest Track::WantedBefore(const BatchPlace& place, int64_t rows) {
  const std::lock_guard lock(mu_);
  if (!is_anchored_) return {true, Depth::kStreaming};
  const BatchPlace next = Resolve(place);
  if (stages_.empty() || (next.step && next <= front_)) return {};
  const Position from = Position::Of(front_.step, rows_);
  const Position to = Position::Of(next.step, SaturatingAdd(rows_, rows));
  int level = kTopLevel;
  if (next.attempt == front_.attempt && from.is_step == to.is_step) {
    level = drafts_.grid().LevelFor(from);
    if (from.CellAt(level) == to.CellAt(level)) return {};
    while (level < kTopLevel && from.CellAt(level + 1) != to.CellAt(level + 1)) ++level;
  }
  const int64_t tasks = std::ssize(plan_.tasks);
  return {true, budget_.Choose(level, std::min(rows_, INT64_MAX / tasks) * tasks, busy_runs_, Clock::now())};
}

void Track::NoteRead(Depth depth, Duration cost) {
  const std::lock_guard lock(mu_);
  budget_.NoteRead(depth, cost);
}

uint64_t Track::BeginBatch(const BatchPlace& place, uint32_t world_size) {
  const std::lock_guard lock(mu_);
  const BatchPlace own = Resolve(place);
  front_ = std::max(front_, own);
  if (!std::exchange(has_had_rows_, true)) changes_.emplace_back(Additions{});  // So the store knows of the run.
  if (!is_anchored_) return 0;
  if (stages_.empty() || stages_.back().place != own || !own.step)
    stages_.push_back({++last_mark_, own, front_, world_size, rows_});
  return last_mark_;
}

void Track::NoteAppended(int64_t rows) {
  const std::lock_guard lock(mu_);
  rows_ += rows;
  if (!is_anchored_ || stages_.empty()) return;
  stages_.back().end_rows = rows_;
  stages_.back().revision = nullptr;
}

void Track::NoteRevision(const std::shared_ptr<const Revision>& revision) {
  const std::lock_guard lock(mu_);
  if (stages_.empty() || stages_.back().revision || revision->progress().rows != stages_.back().end_rows) return;
  stages_.back().revision = revision;
}

void Track::NotePortions(const Portions& portions) {
  const std::lock_guard lock(mu_);
  const size_t tasks = plan_.tasks.size();
  for (size_t i = 0; i < portions.list.size(); ++i) {
    const Portion& portion = portions.list[i];
    if (stages_.empty() || portion.mark < stages_.front().mark) continue;  // From before an interruption.
    while (stages_.size() > 1 && stages_.front().mark < portion.mark) {
      Drain();
      stages_.pop_front();
    }
    table_.Add(portion, std::span(portions.sums).subspan(i * tasks, tasks), stages_.front().world_size);
    if (portion.column == Portion::kSource) summed_rows_ += portion.rows;
  }
}

void Track::NoteSnapshot(const Snapshot& snapshot) {
  const std::lock_guard lock(mu_);
  if (snapshot.progress().sequence < least_sequence_) return;
  const Totals& totals = *snapshot.totals;
  if (is_anchored_ && totals.rows <= summed_rows_) {
    if (totals.rows < summed_rows_) return;
    const bool is_shallower =
        latest_.totals && latest_.totals->rows == totals.rows && latest_.totals->depth > totals.depth;
    if (!is_shallower) latest_ = snapshot;
    return;
  }
  // Some rows have not been summed here: they came before a restart or a rewind, or their sums were lost.
  is_anchored_ = false;
  if (totals.rows < rows_) return;
  Interrupt(front_, totals.rows);
  is_anchored_ = true;
  latest_ = snapshot;
  reached_ = {front_, totals.rows, snapshot.revision, DetailOf(totals.depth)};
  for (size_t task = 0; task < lifetime_.size(); ++task) lifetime_[task] = LifetimeSums(plan_, totals, task);
  changes_.emplace_back(Anchor{front_, snapshot});
}

bool Track::HasAllRows() const { return summed_rows_ == rows_ && (stages_.empty() || stages_.back().revision); }

void Track::Drain() {
  const Stage& stage = stages_.front();
  if (table_.rows() == 0) return;
  const int64_t rows = stage.end_rows;
  if (reached_.rows > 0 && (stage.front != reached_.front || !stage.front.step)) {
    EndStep();
    const Position last = Position::Of(reached_.front.step, reached_.rows);
    if (!drafts_.grid().Joins(last, Position::Of(stage.front.step, rows))) {
      DraftSnapshot();
      whole_cell_ = std::exchange(open_cell_, {});
    }
    if (stage.front.attempt != reached_.front.attempt) Seal();
  }
  table_.MoveTo(drained_);
  drained_.steps.reset();
  if (const std::optional<int64_t> step = stage.place.step) drained_.steps = {*step, *step};
  drafts_.At(stage.place, rows).interval.Add(drained_);
  if (stage.place == stage.front && stage.place.step) judge_.Add(stage.place, drained_);

  open_cell_.tasks.resize(lifetime_.size());
  for (size_t task = 0; task < lifetime_.size(); ++task) {
    const RowSums& sums = drained_.tasks[task].sums.all;
    lifetime_[task] = lifetime_[task] + sums;
    open_cell_.tasks[task].sums.all = open_cell_.tasks[task].sums.all + sums;
  }
  reached_ = {stage.front, rows, stage.revision};
  if (!reached_.revision && stages_.back().end_rows == rows)
    reached_.revision = stages_.back().revision;  // A batch found no room.
  if (latest_.totals && latest_.totals->rows == rows) reached_.totals = latest_.totals;
}

void Track::EndStep() {
  if (const std::optional<BatchPlace> place = judge_.open()) judge_.End(drafts_.At(*place, rows_).interval);
}

void Track::DraftSnapshot() {
  if (!reached_.revision) return;
  const RunProgress& run = reached_.revision->progress();
  if (latest_.totals && latest_.totals->rows == run.rows) reached_.totals = latest_.totals;
  const Detail detail = reached_.totals ? DetailOf(reached_.totals->depth) : Detail::kSums;
  if (reached_.drafted >= detail) return;
  reached_.drafted = detail;
  Draft& draft = drafts_.At(reached_.front, run.rows);
  draft.snapshot = {reached_.revision, reached_.totals ? reached_.totals : TotalsOfSums(plan_, run, lifetime_)};
  draft.detail = detail;
}

void Track::Seal() {
  DraftSnapshot();
  const Position front = Position::Of(reached_.front.step, reached_.rows);
  Additions additions{.grid = drafts_.grid(), .drafts = reached_.revision ? drafts_.Take() : drafts_.TakeBefore(front)};
  for (Spike& spike : judge_.TakeSpikes())
    additions.spikes.push_back({std::move(spike), least_sequence_, reached_.rows});
  if (!additions.drafts.empty() || !additions.spikes.empty()) changes_.emplace_back(std::move(additions));
}

void Track::Settle(bool step_is_over) {
  const std::lock_guard lock(mu_);
  if (!is_held_) SettleLocked(step_is_over);
}

void Track::SettleLocked(bool step_is_over) {
  const bool has_all = HasAllRows();
  if (has_all && !stages_.empty()) Drain();
  if (has_all && step_is_over) {
    EndStep();
    if (!open_cell_.tasks.empty()) whole_cell_ = open_cell_;
  }
  Seal();
}

void Track::SettleWholeCells() {
  const std::lock_guard lock(mu_);
  if (!is_held_ && drafts_.size() > 1) Seal();
}

void Track::Hold(bool is_held) {
  const std::lock_guard lock(mu_);
  is_held_ = is_held;
}

void Track::Interrupt(const BatchPlace& front, int64_t rows) {
  SettleLocked(/*step_is_over=*/true);
  EndStep();
  judge_.Restart();
  Seal();
  table_.MoveTo(drained_);
  stages_.clear();
  drafts_.Take();
  front_ = front;
  rows_ = summed_rows_ = rows;
  is_anchored_ = rows == 0;
  lifetime_.assign(plan_.tasks.size(), {});
  latest_ = {};
  reached_ = {};
  open_cell_ = whole_cell_ = {};
}

void Track::Resume(const RunProgress& run) {
  const std::lock_guard lock(mu_);
  Interrupt(run.rows > 0 ? FurthestPlace(run) : BatchPlace(), run.rows);
  has_had_rows_ = false;
  least_sequence_ = run.sequence;
  // The daemon may have died before the store had followed, or the log may have lost its last rows.
  if (const std::optional<PastRewind>& rewind = run.last_rewind) {
    changes_.emplace_back(Supersede{rewind->sequence, rewind->checkpoint});
  }
  changes_.emplace_back(KeepPast{run.rows});
}

void Track::Reset(const RunProgress& after) {
  const std::lock_guard lock(mu_);
  Interrupt({}, 0);
  has_had_rows_ = false;
  least_sequence_ = after.sequence;
  drafts_.Clear();
  budget_ = ReadBudget(Clock::now());
  changes_ = {Supersede{after.sequence}};
}

void Track::Rewind(const RunProgress& after, const Checkpoint& checkpoint) {
  const std::lock_guard lock(mu_);
  Interrupt({checkpoint.attempt, checkpoint.step}, after.rows);
  least_sequence_ = after.sequence;
  changes_.emplace_back(Supersede{after.sequence, checkpoint});
}

void Track::Adopt(const Grid& stored) {
  const std::lock_guard lock(mu_);
  if (changes_.empty()) drafts_.Adopt(stored);  // One of them may be a reset, which the store has not seen.
}

std::vector<Change> Track::TakeChanges() {
  const std::lock_guard lock(mu_);
  return std::exchange(changes_, {});
}

bool Track::HasHadRows() const {
  const std::lock_guard lock(mu_);
  return has_had_rows_;
}

RecentSteps Track::Recent(const RunProgress& run) {
  const std::lock_guard lock(mu_);
  const bool step_is_whole = run.Slowest().step >= front_.step || FurthestPlace(run) > front_;
  if (step_is_whole && !stages_.empty() && HasAllRows()) {
    Drain();
    if (front_.step && *front_.step % SpacingOf(drafts_.grid().step_level) == 0) whole_cell_ = open_cell_;
  }
  RecentSteps recent{.interval = whole_cell_};
  for (size_t task = 0; task < plan_.tasks.size(); ++task) recent.spike_counts.push_back(judge_.SpikeCount(task));
  return recent;
}

}  // namespace recmeter::server
