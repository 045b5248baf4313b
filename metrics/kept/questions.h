#pragma once

// What is worked out from kept tables, with the passes that the engines use. All of it runs on the calling thread and
// its helpers, and takes its memory for the time of the call: RESOURCE_EXHAUSTED if there is not enough.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/analysis.h"
#include "metrics/kept/table.h"
#include "metrics/plan.h"

namespace recmeter::kept {

struct Effort {
  int threads = 1;
  // Asked between passes. An error ends the work, and is passed on.
  std::function<absl::Status()> proceed = [] { return absl::OkStatus(); };
};

// As Window::WaitAnswer.
absl::StatusOr<std::vector<Sums>> Answer(const Plan& plan, const TableReader& table, const Question& question,
                                         const Effort& effort);

struct SomeIds {
  static constexpr size_t kMostExamples = 10;

  int64_t count = 0;
  std::vector<int64_t> examples;

  void Add(uint64_t id) {
    ++count;
    if (examples.size() < kMostExamples) examples.push_back(static_cast<int64_t>(id));
  }
};

// Over the rows that count on both sides.
struct PairedRows {
  int64_t rows = 0;
  Comparison comparison;
};

struct PairedSlice {
  uint32_t column = 0;
  int64_t value = 0;
  PairedRows paired;
};

struct PairedTask {
  PairedRows all;
  // Their label or weight differs, or only one side ignores them. They count on neither.
  SomeIds differing;
  // Column by column, the kMaxSlices with the most rows, largest first.
  std::vector<PairedSlice> slices;
  int64_t omitted_slices = 0;
};

// The rows of two tables that have the same id. It takes at most 128 bytes for each row of the larger table, with the
// columns that it loads, whatever the number of tasks and slices.
class Join {
 public:
  struct Side {
    const Plan& plan;
    const TableReader& table;  // With ids.
  };

  // All that they refer to outlives it.
  static absl::StatusOr<std::unique_ptr<Join>> Create(Side a, Side b, const Effort& effort);

  int64_t shared_ids() const { return shared_; }
  const SomeIds& only_a() const { return only_a_; }
  const SomeIds& only_b() const { return only_b_; }

  // Groups and slices are B's or, if it has none, A's.
  bool clustered() const { return a_.plan.NeedsKeys() || b_.plan.NeedsKeys(); }
  bool has_slices_of_b() const { return !b_.plan.slice_columns.empty(); }

  // B less A, for tasks of kRanked kinds.
  absl::StatusOr<PairedTask> Compare(uint32_t task_a, uint32_t task_b, bool with_slices) const;

 private:
  struct Pair {
    uint32_t a;
    uint32_t b;
  };
  class Rows;

  Join(Side a, Side b, const Effort& effort) : a_(a), b_(b), effort_(effort) {}

  absl::Status Match();
  absl::Status Gather(uint32_t task_a, uint32_t task_b, Rows& rows, SomeIds& differing) const;
  absl::Status CompareSlices(uint32_t column, Rows& rows, PairedTask& out) const;

  const Side a_;
  const Side b_;
  const Effort& effort_;
  cpu::Pages pairs_;  // By id, so that no result depends on the order in which rows arrived.
  uint32_t shared_ = 0;
  SomeIds only_a_;
  SomeIds only_b_;
};

}  // namespace recmeter::kept
