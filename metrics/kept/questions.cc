#include "metrics/kept/questions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "metrics/cpu/accumulators.h"
#include "metrics/cpu/executor.h"
#include "metrics/passes/refine.h"
#include "metrics/passes/spread.h"
#include "metrics/status_macros.h"

namespace recmeter::kept {
namespace {

template <typename T>
absl::Status Allocate(cpu::Pages& pages, int64_t count) {
  return cpu::GrowAll(std::array{cpu::NeedFor<T>(pages, std::max<int64_t>(count, 1))});
}

template <typename Pass>
absl::Status RunPass(cpu::Pages& scratch, const Effort& effort, const Pass& pass) {
  RECMETER_RETURN_IF_ERROR(effort.proceed());
  return cpu::RunPass(scratch, effort.threads, pass);
}

// For a column that the table's plan says it has.
absl::StatusOr<Column> Require(const TableReader& table, ColumnName name) {
  RECMETER_ASSIGN_OR_RETURN(Column column, table.load(name));
  if (column == nullptr) return absl::DataLossError("the evaluation's kept rows lack a column");
  return column;
}

// The rows of one task of a table.
struct TaskColumns {
  absl::Status Load(const Plan& plan, const TableReader& table, uint32_t task, bool exact_order, const Effort& effort) {
    RECMETER_ASSIGN_OR_RETURN(keys, Require(table, {Role::kRankKeys, task}));
    RECMETER_ASSIGN_OR_RETURN(outcomes, Require(table, {Role::kOutcomes, task}));
    rows = {plan.tasks[task].kind, keys->As<uint32_t>(), outcomes->As<Outcome>()};
    if (!exact_order) return absl::OkStatus();
    RECMETER_ASSIGN_OR_RETURN(const Column wide, table.load({Role::kWideKeys, task}));
    if (wide == nullptr) return absl::OkStatus();
    RECMETER_RETURN_IF_ERROR(Allocate<uint32_t>(ranks, table.rows));
    const Refined refined = {ranks.As<uint32_t>(), ranks.As<uint32_t>()};
    cpu::Pages scratch;
    RECMETER_RETURN_IF_ERROR(RunPass(scratch, effort, [&](cpu::Executor& x) {
      Refine(x, rows, nullptr, wide->As<uint64_t>(), static_cast<uint32_t>(table.rows), refined);
    }));
    rows = refined.Of(rows);
    return absl::OkStatus();
  }

  CountedRows rows{};
  Column keys;
  Column outcomes;
  cpu::Pages ranks;
};

// Sets `out` to from(i) for each of `n` rows.
template <typename T, typename From>
absl::Status Fill(cpu::Pages& out, uint32_t n, const Effort& effort, const From& from) {
  RECMETER_RETURN_IF_ERROR(Allocate<T>(out, n));
  T* const values = out.As<T>();
  cpu::Executor(out.As<std::byte>(), effort.threads).ForEach(n, [&](uint32_t i) { values[i] = from(i); });
  return absl::OkStatus();
}

struct SortedIds {
  absl::Status Load(const TableReader& table, const Effort& effort) {
    RECMETER_ASSIGN_OR_RETURN(const Column ids, Require(table, {Role::kIds}));
    const auto n = static_cast<uint32_t>(table.rows);
    RECMETER_RETURN_IF_ERROR(
        RunPass(memory, effort, [&](cpu::Executor& x) { order = SortIds(x, ids->As<uint64_t>(), n); }));
    // The order lies at the start, ahead of the sort's scratch, and may move.
    const ptrdiff_t first_row = order.rows - memory.As<uint32_t>();
    memory.ShrinkTo((first_row + n) * int64_t{sizeof(uint32_t)});
    order = {memory.As<uint64_t>(), memory.As<uint32_t>() + first_row, n};
    return absl::OkStatus();
  }

  cpu::Pages memory;
  Order order{};
};

}  // namespace

absl::StatusOr<std::vector<Sums>> Answer(const Plan& plan, const TableReader& table, const Question& question,
                                         const Effort& effort) {
  const bool compares = question.cuts == 0;
  std::array<TaskColumns, 2> tasks;
  RECMETER_RETURN_IF_ERROR(tasks[0].Load(plan, table, question.task, compares, effort));
  if (compares) RECMETER_RETURN_IF_ERROR(tasks[1].Load(plan, table, question.other_task, compares, effort));
  Column keys;
  if (compares && plan.NeedsKeys()) {
    RECMETER_ASSIGN_OR_RETURN(keys, Require(table, {Role::kGroupingKeys}));
  }
  RECMETER_RETURN_IF_ERROR(effort.proceed());
  return cpu::Answer({.task = 0, .other_task = 1, .cuts = question.cuts},
                     {{tasks[0].rows, tasks[1].rows},
                      keys != nullptr,
                      keys ? keys->As<uint64_t>() : nullptr,
                      static_cast<uint32_t>(table.rows)},
                     effort.threads);
}

// One task's joined rows, in an order that makes each slice a range.
class Join::Rows {
 public:
  struct Scores {
    cpu::Pages keys;
    cpu::Pages value_keys;  // Empty unless the keys are refined.
  };

  // The task of A, and then that of B.
  Rows(Plan tasks, const Effort& effort) : tasks_(std::move(tasks)), effort_(effort) {}

  // A longer range than any before makes `scratch` grow.
  absl::StatusOr<PairedRows> Compare(uint32_t first, uint32_t count, cpu::Pages& scratch) const {
    const auto from = [first]<typename T>(const T* values) { return values == nullptr ? nullptr : values + first; };
    const Outcome* const own = from(outcomes.As<const Outcome>());
    const auto side = [&](size_t i) {
      return CountedRows{tasks_.tasks[i].kind, from(scores[i].keys.As<const uint32_t>()), own,
                         from(scores[i].value_keys.As<const uint32_t>()), nullptr};
    };
    const uint64_t* const units = from(groups.As<const uint64_t>());
    std::array<Sums, kSpreadSums> sums{};
    if (count > 0) {
      RECMETER_RETURN_IF_ERROR(RunPass(scratch, effort_, [&](cpu::Executor& x) {
        SumSpread(x, side(0), side(1), /*paired=*/true, units, units != nullptr, count, sums.data());
      }));
    }
    return PairedRows{std::count_if(own, own + count, [](const Outcome& outcome) { return outcome.weight > 0.0F; }),
                      ReadComparison(tasks_, {.task = 0, .other_task = 1}, sums)};
  }

  absl::Status Reorder(const Order& order) {
    cpu::Pages spare;
    const auto reorder = [&]<typename T>(T* values) {
      if (values == nullptr) return absl::OkStatus();
      RECMETER_RETURN_IF_ERROR(Fill<T>(spare, order.n, effort_, [&](uint32_t i) { return values[order.rows[i]]; }));
      cpu::ForEachPiece(order.n, effort_.threads, [&](cpu::Piece piece) {
        std::copy(spare.As<T>() + piece.begin, spare.As<T>() + piece.end, values + piece.begin);
      });
      return absl::OkStatus();
    };
    for (Scores& side : scores) {
      RECMETER_RETURN_IF_ERROR(reorder(side.keys.As<uint32_t>()));
      RECMETER_RETURN_IF_ERROR(reorder(side.value_keys.As<uint32_t>()));
    }
    RECMETER_RETURN_IF_ERROR(reorder(outcomes.As<Outcome>()));
    RECMETER_RETURN_IF_ERROR(reorder(groups.As<uint64_t>()));
    return reorder(sliced_rows.As<uint32_t>());
  }

  std::array<Scores, 2> scores;
  cpu::Pages outcomes;     // Of both sides.
  cpu::Pages groups;       // Empty unless the join is clustered.
  cpu::Pages sliced_rows;  // Where each row lies in the table that has the slices, if those are wanted.

 private:
  const Plan tasks_;
  const Effort& effort_;
};

absl::StatusOr<std::unique_ptr<Join>> Join::Create(Side a, Side b, const Effort& effort) {
  std::unique_ptr<Join> join(new Join(a, b, effort));
  RECMETER_RETURN_IF_ERROR(join->Match());
  return join;
}

absl::Status Join::Match() {
  std::array<SortedIds, 2> sorted;
  RECMETER_RETURN_IF_ERROR(sorted[0].Load(a_.table, effort_));
  RECMETER_RETURN_IF_ERROR(sorted[1].Load(b_.table, effort_));
  const Order a = sorted[0].order;
  const Order b = sorted[1].order;
  RECMETER_RETURN_IF_ERROR(Allocate<Pair>(pairs_, std::min(a.n, b.n)));
  Pair* const pairs = pairs_.As<Pair>();
  for (uint32_t i = 0, j = 0; i < a.n || j < b.n;) {
    if (j == b.n || (i < a.n && a.keys[i] < b.keys[j])) {
      only_a_.Add(a.keys[i++]);
    } else if (i == a.n || b.keys[j] < a.keys[i]) {
      only_b_.Add(b.keys[j++]);
    } else {
      pairs[shared_++] = {a.rows[i++], b.rows[j++]};
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PairedTask> Join::Compare(uint32_t task_a, uint32_t task_b, bool with_slices) const {
  Rows rows({.tasks = {a_.plan.tasks[task_a], b_.plan.tasks[task_b]}}, effort_);
  PairedTask task;
  RECMETER_RETURN_IF_ERROR(Gather(task_a, task_b, rows, task.differing));
  {
    cpu::Pages scratch;
    RECMETER_ASSIGN_OR_RETURN(task.all, rows.Compare(0, shared_, scratch));
  }
  const size_t columns = (has_slices_of_b() ? b_ : a_).plan.slice_columns.size();
  if (!with_slices || columns == 0 || shared_ == 0) return task;
  const Pair* const pairs = pairs_.As<Pair>();
  RECMETER_RETURN_IF_ERROR(Fill<uint32_t>(rows.sliced_rows, shared_, effort_,
                                          [&](uint32_t i) { return has_slices_of_b() ? pairs[i].b : pairs[i].a; }));
  for (uint32_t column = 0; column < columns; ++column) RECMETER_RETURN_IF_ERROR(CompareSlices(column, rows, task));
  return task;
}

absl::Status Join::Gather(uint32_t task_a, uint32_t task_b, Rows& rows, SomeIds& differing) const {
  const Pair* const pairs = pairs_.As<Pair>();
  const auto gather = [&]<typename T>(cpu::Pages& out, const T* values, uint32_t Pair::* row) {
    return Fill<T>(out, shared_, effort_, [&](uint32_t i) { return values[pairs[i].*row]; });
  };
  const auto gather_side = [&](const Side& side, uint32_t task, uint32_t Pair::* row, Rows::Scores& scores,
                               cpu::Pages& outcomes) {
    TaskColumns own;
    RECMETER_RETURN_IF_ERROR(own.Load(side.plan, side.table, task, /*exact_order=*/true, effort_));
    RECMETER_RETURN_IF_ERROR(gather(scores.keys, own.rows.keys, row));
    if (own.rows.value_keys != nullptr) RECMETER_RETURN_IF_ERROR(gather(scores.value_keys, own.rows.value_keys, row));
    return gather(outcomes, own.rows.outcomes, row);
  };
  cpu::Pages of_b;
  RECMETER_RETURN_IF_ERROR(gather_side(a_, task_a, &Pair::a, rows.scores[0], rows.outcomes));
  RECMETER_RETURN_IF_ERROR(gather_side(b_, task_b, &Pair::b, rows.scores[1], of_b));

  Column ids;
  for (uint32_t i = 0; i < shared_; ++i) {
    Outcome& outcome = rows.outcomes.As<Outcome>()[i];
    const Outcome other = of_b.As<Outcome>()[i];
    if (outcome.weight == other.weight && (outcome.weight == 0.0F || outcome.label == other.label)) continue;
    if (ids == nullptr) {
      RECMETER_ASSIGN_OR_RETURN(ids, Require(b_.table, {Role::kIds}));
    }
    differing.Add(ids->As<uint64_t>()[pairs[i].b]);
    outcome = {};
    for (Rows::Scores& side : rows.scores) side.keys.As<uint32_t>()[i] = kIgnoredKey;
  }

  if (!clustered()) return absl::OkStatus();
  const bool of_a = !b_.plan.NeedsKeys();
  RECMETER_ASSIGN_OR_RETURN(const Column keys, Require((of_a ? a_ : b_).table, {Role::kGroupingKeys}));
  return gather(rows.groups, keys->As<const uint64_t>(), of_a ? &Pair::a : &Pair::b);
}

absl::Status Join::CompareSlices(uint32_t column, Rows& rows, PairedTask& out) const {
  struct Range {
    int64_t rows;  // Those that count.
    uint64_t value;
    uint32_t first;
    uint32_t count;
  };
  const auto comes_first = [](const Range& x, const Range& y) {
    return std::pair(y.rows, x.value) < std::pair(x.rows, y.value);
  };
  std::vector<Range> largest;  // A heap, with the smallest on top.
  {
    RECMETER_ASSIGN_OR_RETURN(const Column all,
                              Require((has_slices_of_b() ? b_ : a_).table, {Role::kSliceValues, column}));
    cpu::Pages values;
    RECMETER_RETURN_IF_ERROR(Fill<uint64_t>(
        values, shared_, effort_, [&](uint32_t i) { return all->As<uint64_t>()[rows.sliced_rows.As<uint32_t>()[i]]; }));
    cpu::Pages sorted;
    Order order{};
    RECMETER_RETURN_IF_ERROR(
        RunPass(sorted, effort_, [&](cpu::Executor& x) { order = SortIds(x, values.As<uint64_t>(), shared_); }));
    RECMETER_RETURN_IF_ERROR(rows.Reorder(order));
    const Outcome* const outcomes = rows.outcomes.As<Outcome>();
    for (uint32_t first = 0, end = 0; first < shared_; first = end) {
      end = RunEnd(order.keys, first, shared_);
      const int64_t counted =
          std::count_if(outcomes + first, outcomes + end, [](const Outcome& one) { return one.weight > 0.0F; });
      if (counted == 0) continue;
      largest.push_back({counted, order.keys[first], first, end - first});
      std::ranges::push_heap(largest, comes_first);
      if (largest.size() <= kMaxSlices) continue;
      std::ranges::pop_heap(largest, comes_first);
      largest.pop_back();
      ++out.omitted_slices;
    }
  }
  std::ranges::sort_heap(largest, comes_first);
  cpu::Pages scratch;
  for (const Range& range : largest) {
    RECMETER_ASSIGN_OR_RETURN(PairedRows paired, rows.Compare(range.first, range.count, scratch));
    out.slices.push_back({column, static_cast<int64_t>(range.value), std::move(paired)});
  }
  return absl::OkStatus();
}

}  // namespace recmeter::kept
