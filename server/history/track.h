#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/history/changes.h"
#include "server/history/drafts.h"
#include "server/history/portion_table.h"
#include "server/history/read_budget.h"
#include "server/history/step_judge.h"
#include "server/model/step_observer.h"

namespace recmeter::server {

// A run's newest whole interval, without its parts, and how many spikes each task has had since the daemon started.
struct RecentSteps {
  Interval interval;
  std::vector<int64_t> spike_counts;
};

// Turns what one run's worker reports into changes for the store. Thread-safe, and no call waits for the disk.
//
// The front is the furthest place that a batch has had. A step is over when the front moves on. A late batch, of an
// earlier step, still counts in that step's interval. A batch without a step counts at the front, if that has one.
class Track final : public StepObserver {
 public:
  // `busy_runs` outlives it.
  Track(const Plan& plan, const HistoryOptions& options, const std::atomic<int64_t>& busy_runs);

  PointRequest WantedBefore(const BatchPlace& place, int64_t rows) override;
  void NoteRead(Depth depth, Duration cost) override;
  uint64_t BeginBatch(const BatchPlace& place, uint32_t world_size) override;
  void NoteAppended(int64_t rows) override;
  void NoteRevision(const std::shared_ptr<const Revision>& revision) override;
  void NotePortions(const Portions& portions) override;
  void NoteSnapshot(const Snapshot& snapshot) override;

  // The run has been created or loaded, reset, or rewound.
  void Resume(const RunProgress& run);
  void Reset(const RunProgress& after);
  void Rewind(const RunProgress& after, const Checkpoint& checkpoint);

  // Makes a change of all the rows summed so far, those of the step under way included. That step is taken to be over
  // if `step_is_over`.
  void Settle(bool step_is_over);

  // The same only for the steps that are over, and only if they have filled a cell.
  void SettleWholeCells();

  // While the store takes no changes, those two make none either.
  void Hold(bool is_held);

  // `stored` is the grid of the run's stored points.
  void Adopt(const Grid& stored);

  std::vector<Change> TakeChanges();

  // Whether it has had rows since it was last told to Resume or Reset.
  bool HasHadRows() const;

  // The step under way counts if every rank of `run` has reached it, or one has left it.
  RecentSteps Recent(const RunProgress& run);

 private:
  // Consecutive batches of one place, which share a mark.
  struct Stage {
    uint64_t mark = 0;
    BatchPlace place;
    BatchPlace front;
    uint32_t world_size = 0;
    int64_t end_rows = 0;
    std::shared_ptr<const Revision> revision;  // Of those rows. It is there where a point ends, and after each turn.
  };

  // The run after the rows that are in the drafts or the changes.
  struct Reached {
    BatchPlace front;
    int64_t rows = 0;
    std::shared_ptr<const Revision> revision;
    std::optional<Detail> drafted;         // How much of it they have.
    std::shared_ptr<const Totals> totals;  // Null unless it has been read.
  };

  BatchPlace Resolve(const BatchPlace& place) const;
  // Whether every row is summed and has a revision.
  bool HasAllRows() const;
  // Moves the rows summed so far, which are all of the oldest stage's so far, into the drafts.
  void Drain();
  void EndStep();
  // Gives the draft of the front's cell the values at `reached_`.
  void DraftSnapshot();
  void Seal();
  void SettleLocked(bool step_is_over);
  // Drops all that is under way. The next snapshot is an anchor.
  void Interrupt(const BatchPlace& front, int64_t rows);

  const Plan plan_;
  const std::atomic<int64_t>& busy_runs_;

  mutable std::mutex mu_;  // Guards all that follows.
  ReadBudget budget_{Clock::now()};
  bool is_held_ = false;
  bool has_had_rows_ = false;
  bool is_anchored_ = false;     // Whether `lifetime_` and `summed_rows_` are known.
  uint64_t least_sequence_ = 0;  // Earlier snapshots are of a past that is gone.
  BatchPlace front_;
  int64_t rows_ = 0;  // The run's.
  uint64_t last_mark_ = 0;
  std::deque<Stage> stages_;

  PortionTable table_;
  int64_t summed_rows_ = 0;  // The run's, up to the end of the table.
  Snapshot latest_;          // The newest of exactly the rows that had been summed.
  Interval drained_;         // Kept for its memory.
  Reached reached_;
  std::vector<RowSums> lifetime_;
  StepJudge judge_;
  Interval open_cell_;  // These two are for Recent.
  Interval whole_cell_;
  Drafts drafts_;
  std::vector<Change> changes_;
};

}  // namespace recmeter::server
