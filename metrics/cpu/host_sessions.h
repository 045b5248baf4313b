#pragma once

// What the host adds to the per-batch metrics that rank rows. An engine sees each batch alone, and as float32. So it
// leaves out the first and the last session, which the host puts together with their other rows, and in an evaluation
// the host ranks a batch of float64 predictions again.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "metrics/batch.h"
#include "metrics/cpu/host_rows.h"
#include "metrics/lifetime_state.h"
#include "metrics/plan.h"

namespace recmeter {

class Archive;

// Serves the accumulators of one task and one input, which all join batches or none does. Each list of Sums has one
// for each of them. Batches are numbered from 0.
class HostSessions {
 public:
  struct Ended {
    int64_t last_batch;
    std::vector<Sums> sums;
  };

  struct Amendment {
    std::vector<Sums> instead;  // Of the engine's results, if there are any.
    std::vector<Ended> ended;
  };

  static std::vector<HostSessions> For(const Plan& plan);

  // Of the plan.
  const std::vector<size_t>& accumulators() const { return indices_; }

  // The rows of the batches, as an engine is given them. It may have several under way.
  void Gather(const BatchView& batch, int64_t first_row, int64_t rows);
  void EndBatch(uint32_t source);

  // Of the oldest batch that has ended, whose results have come.
  Amendment Take(int64_t batch);

  // What the sessions that may still go on add, of those that had rows in `first_batch` or later.
  std::vector<Sums> SumOpen(int64_t first_batch = INT64_MIN) const;

  // The rows of the longest session that SumOpen would have to rank.
  int64_t LongestUnread() const;

  // Whether an evaluation has had one id in two batches that do not join.
  bool IdCameBack() const;

  void Save(std::vector<OpenSession>& saved) const;
  // A session is in the window only if its sender had one there already.
  void Restore(std::span<const OpenSession> saved);
  // What Restore needs to put them there.
  void TransferWindow(Archive& archive);

  void Clear();

 private:
  struct Open {
    uint64_t id = 0;
    int64_t last_batch = -1;
    bool too_long = false;  // It then keeps no rows.
    HostRows rows;
    mutable std::vector<Sums> sums;  // Empty until they are read.
  };

  struct Pending {
    uint32_t source = 0;
    std::vector<HostRows> borders;  // The first session, and the last if it is another.
    std::vector<uint64_t> ids;      // Of an evaluation's sessions, once each.
    std::vector<Sums> instead;
  };

  HostSessions(const Plan& plan, const Accumulator& first);

  const std::vector<Sums>& SumsOf(const Open& open) const;

  uint32_t task_;
  TaskPlan task_plan_;
  std::optional<std::string> input_;
  bool joins_;
  bool is_evaluation_;
  std::vector<size_t> indices_;
  std::vector<Accumulator> accumulators_;

  HostRows gathered_;  // It has scores once float32 would round one.
  std::deque<Pending> pending_;
  std::map<uint32_t, Open> open_;        // By source.
  mutable std::vector<uint64_t> begun_;  // The id of each session that an evaluation has had, in any order.
};

}  // namespace recmeter
