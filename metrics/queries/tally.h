#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "metrics/batch.h"
#include "metrics/cpu/budget.h"
#include "metrics/lifetime_state.h"
#include "metrics/queries/query.h"
#include "metrics/queries/recent_queries.h"
#include "metrics/queries/scatter_watch.h"

namespace recmeter {

// The sums of one task's queries.
//
// Candidates wait until their session is whole: in an evaluation with kGlobalIds until it is read, and otherwise until
// their batch ends, except that a sender's last session stays open for its next batch. A session is in the window while
// its last row is.
//
// So training cannot join the parts of a scattered session. With kGlobalIds it watches for them, and from then on has
// no values.
class QueryTally {
 public:
  QueryTally(const Plan& plan, uint32_t task);

  // Refuses further rows while what it holds overdraws the host's budget.
  absl::Status CheckRoom();

  // The batch has passed CheckShape.
  void Append(const BatchView& batch);

  // Sets the task's among the values of all the plan's accumulators. The window ends up with the latest `window_rows`
  // rows, which may be fewer than the plan's.
  void Read(int64_t window_rows, std::span<Accumulated> values);

  // The state is of the whole plan, and has a place for each of its accumulators.
  void SaveLifetime(LifetimeState& state) const;
  void RestoreLifetime(const LifetimeState& state, const SeenQueries& seen);

  // All of a window's state.
  void Transfer(Archive& archive);

  void Clear();

 private:
  static constexpr int64_t kNoRow = -1;

  struct Candidate {
    uint64_t session;
    double score;  // With a NaN it is invalid, and serves only to recognise its session.
    int64_t row;
    float relevance;
    float weight;
  };

  struct Open {
    uint64_t session = 0;
    int64_t last_row = kNoRow;
    bool is_counted = false;  // It was too long to keep.
    std::vector<Candidate> candidates;
  };

  // These two set `query_` and `terms_`. The second returns false instead if no candidate is valid.
  void Score(std::span<const Relevant> items, float weight);
  bool Score(std::span<Candidate> session);
  // Counts that query for good.
  void Count(int64_t row);
  void EndSession(std::span<Candidate> session, int64_t last_row);
  void EndBatch(uint32_t source);
  // Moves the batch into the sender's open session, if that is all it has. So a long session is not copied each time.
  bool Extend(Open& open);
  // Joins the sender's open session to the batch's first, or else ends it.
  void Continue(Open& open);
  void Charge();

  const uint32_t task_;
  const TaskKind kind_;
  const bool is_evaluation_;
  const int64_t window_rows_;
  const std::vector<Accumulator> accumulators_;
  const uint32_t first_;  // They adjoin in the plan.
  const bool joins_batches_;
  const bool has_global_ids_;
  std::string input_;

  int64_t rows_ = 0;
  RecentQueries window_;
  std::vector<Sums> lifetime_;
  std::vector<Sums> appended_;   // What the current Append adds to that, summed apart to lose fewer digits.
  int64_t ran_on_row_ = kNoRow;  // The latest at which a session went on that was too long to keep.
  std::vector<Candidate> candidates_;
  std::map<uint32_t, Open> open_;  // By source.
  ScatterWatch watch_;

  cpu::Charge charge_;
  cpu::OverdraftGuard guard_;
  Query query_;
  std::vector<Sums> terms_;
  std::vector<Relevant> items_;
};

}  // namespace recmeter
