#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "metrics/cpu/budget.h"
#include "metrics/ledger.h"
#include "metrics/queries/query.h"

namespace recmeter {

// The sums of one task's queries. It keeps no query, but the sums of pieces of each batch, and the window is the latest
// whole pieces that fit. A piece is one row, unless the window has more than kMostPieces.
//
// Candidates wait until their session is whole: in an evaluation until it is read, and otherwise until their batch
// ends, except that a sender's last session stays open for its next batch. A session is in the piece of its last row.
class QueryTally {
 public:
  static constexpr int64_t kMostPieces = 1 << 16;

  QueryTally(const Plan& plan, uint32_t task, bool is_evaluation);

  // Refuses further rows while the candidates that it holds overdraw the host's budget.
  absl::Status CheckRoom() { return guard_.Check(charge_.bytes()); }

  // The batch has passed CheckShape.
  void Append(const BatchView& batch);

  // Sets the task's among the values of all the plan's accumulators.
  void Read(std::span<Accumulated> values);

  // The state is of the whole plan, and has a place for each of its accumulators.
  void SaveLifetime(LifetimeState& state) const;
  void RestoreLifetime(const LifetimeState& state);

  // All of a window's state.
  void Transfer(Archive& archive);

  void Clear();

 private:
  struct Candidate {
    uint64_t session;
    double score;
    int64_t row;  // In its batch.
    float relevance;
    float weight;
  };

  struct Open {
    uint64_t session = 0;
    int64_t piece = -1;
    bool is_counted = false;  // It was too long to keep.
    std::vector<Candidate> candidates;
  };

  using Terms = std::vector<Sums>;  // For each of the task's accumulators.

  void AddQuery(std::span<const Relevant> items, double weight, Terms& terms);
  void AddSession(std::span<Candidate> session, Terms& terms);
  void EndBatch(uint32_t source);
  // Moves the batch into the sender's open session, if that is all it has. So a long session is not copied each time.
  bool Extend(Open& open);
  // Joins the sender's open session to the batch's first, or else ends it.
  void Continue(Open& open);
  // Ends the pieces that come before that row of the batch.
  void SkipTo(int64_t row);
  void EndPiece(int64_t rows);
  void Charge();

  const uint32_t task_;
  const TaskKind kind_;
  const bool is_evaluation_;
  const int64_t window_rows_;
  const int64_t piece_rows_;
  uint32_t first_ = 0;  // The task's accumulators adjoin in the plan.
  std::vector<Accumulator> accumulators_;
  std::string input_;
  bool joins_batches_ = false;

  std::vector<BatchWindow> windows_;
  Terms lifetime_;
  Terms piece_;
  int64_t batch_rows_ = 0;
  int64_t ended_rows_ = 0;  // Those of the batch that are in pieces already.
  std::vector<Candidate> candidates_;
  std::map<uint32_t, Open> open_;  // By source.

  cpu::Charge charge_;
  cpu::OverdraftGuard guard_;
  Query query_;
  std::vector<Relevant> items_;
};

}  // namespace recmeter
