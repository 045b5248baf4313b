// The sums of marked batches, by source and by slice.

#include <array>
#include <cmath>
#include <map>
#include <random>
#include <tuple>

#include "metrics/families/selection.h"
#include "metrics/slice_numbers.h"
#include "tests/engine/engine_fixture.h"
#include "tests/engine/oracle.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(PortionsTest);

using PortionKey = std::tuple<uint64_t, int32_t, int64_t>;

struct AddedPortion {
  int64_t rows = 0;
  std::vector<RowSums> tasks;
};

void AddPortions(const Portions& portions, std::map<PortionKey, AddedPortion>& added) {
  for (size_t i = 0; i < portions.list.size(); ++i) {
    const Portion& portion = portions.list[i];
    const size_t tasks = portions.sums.size() / portions.list.size();
    EXPECT_TRUE(added.empty() || std::get<0>(added.rbegin()->first) <= portion.mark);
    AddedPortion& own = added[{portion.mark, portion.column, portion.value}];
    own.rows += portion.rows;
    own.tasks.resize(tasks);
    for (size_t task = 0; task < tasks; ++task) own.tasks[task] = own.tasks[task] + portions.sums[i * tasks + task];
  }
}

Plan SlicedPlan(int64_t window_rows) {
  const std::vector<TaskConfig> tasks = {{.name = "p"}, {.name = "l", .kind = TaskKind::kLogit}};
  Plan plan = Require(Select(tasks, Keys::kAbsent, {{"a", {"a"}}, {"b", {"b"}}})).plan;
  plan.window_rows = window_rows;
  return plan;
}

void ExpectSumsOf(const RowSums& sums, TaskKind kind, const TaskRows& all, const std::vector<int64_t>& members) {
  TaskRows own;
  for (const int64_t row : members) {
    own.predictions.push_back(all.predictions[row]);
    own.labels.push_back(all.labels[row]);
    own.weights.push_back(all.weights[row]);
  }
  const oracle::Rows rows{static_cast<oracle::Kind>(kind), own.predictions, own.labels, own.weights};
  EXPECT_EQ(std::to_array(sums.census.rows), oracle::CountStandings(rows));
  const oracle::InvalidCounts invalid = oracle::CountInvalid(rows);
  EXPECT_EQ(std::tie(sums.invalid_rows.weight, sums.invalid_rows.prediction, sums.invalid_rows.label),
            std::tie(invalid.weight, invalid.prediction, invalid.label));
  EXPECT_EQ(sums.cell.rows, static_cast<double>(sums.census[Standing::kCounts]));
  const auto [positive, negative, predicted, loss] = sums.cell.sums.term;
  oracle::Values expected = oracle::AdditiveMetrics(rows);
  const auto expect = [&](const char* name, double value) {
    if (const std::optional<double> right = expected[name]) {
      EXPECT_NEAR(value, *right, 1e-10 * *right) << name;  // The accuracy that the window's sums promise.
    }
  };
  expect("log_loss", loss / (positive + negative));
  expect("ctr", positive / (positive + negative));
  expect("calibration", predicted / positive);
}

TEST_P(PortionsTest, SquaresAreOfWeightedTerms) {
  const Plan plan = PlanOf(10);
  const auto window = Open(plan);
  window->Mark(7);
  Require(window->Append(OneTask({{0.5F, 0.25F}, {1, 0}, {2, 3}}).View()));
  Require(window->Wait(Depth::kStreaming));
  const Portions portions = window->TakePortions();
  ASSERT_EQ(portions.list.size(), 1);
  const double first = 2 * std::log(2.0);
  const double second = -3 * std::log(0.75);
  const std::array<double, kSquareCount> expected = {
      13, 4, 2 * first + 3 * second, 4, 2 * first, first * first + second * second, 1 + 0.75 * 0.75};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(portions.sums[0].cell.squares[i], expected[i], 1e-13) << i;
}

TEST_P(PortionsTest, EachSourceAndSliceOfAMarkHasItsOwnRows) {
  const Plan plan = SlicedPlan(5000);
  // More than a replay, in batches from one row to several blocks.
  const Rows rows = RandomRows(
      plan, {.rows = 300'000, .weights = Weights::kModerate, .soft_label_share = 0.1, .ignored_share = 0.05});
  std::mt19937_64 random(1);
  std::array<std::vector<int64_t>, 2> columns;
  for (int64_t row = 0; row < rows.Count(); ++row) {
    columns[0].push_back(static_cast<int64_t>(random() % 3) - 1);
    columns[1].push_back(static_cast<int64_t>(random() % 40) << 56);
  }
  const auto window = Open(plan);
  std::map<PortionKey, std::vector<int64_t>> members;
  std::map<PortionKey, AddedPortion> added;
  uint64_t step = 1;
  for (int64_t begin = 0, end = 0; begin < rows.Count(); begin = end) {
    end = std::min<int64_t>(begin + 1 + static_cast<int64_t>(random() % (random() % 4 == 0 ? 20'000 : 600)),
                            rows.Count());
    step += random() % 3 == 0 ? 1 : 0;
    const uint64_t mark = random() % 10 == 0 ? 0 : step;
    BatchView batch = rows.View(begin, end);
    batch.source = static_cast<uint32_t>(random() % 3);
    for (int32_t column = 0; column < 2; ++column) {
      const std::span<const int64_t> values = std::span(columns[column]).subspan(begin, end - begin);
      batch.inputs.push_back({column == 0 ? "a" : "b", {Dtype::kInt64, std::as_bytes(values)}});
      for (int64_t row = begin; mark != 0 && row < end; ++row)
        members[{mark, column, columns[column][row]}].push_back(row);
    }
    for (int64_t row = begin; mark != 0 && row < end; ++row)
      members[{mark, Portion::kSource, batch.source}].push_back(row);
    window->Mark(mark);
    Require(window->Append(batch));
    AddPortions(window->TakePortions(), added);
  }
  Require(window->Wait(Depth::kStreaming));
  AddPortions(window->TakePortions(), added);

  ASSERT_EQ(added.size(), members.size());
  for (const auto& [key, own] : members) {
    ASSERT_EQ(added[key].rows, std::ssize(own));
    for (size_t task = 0; task < 2; ++task) {
      ExpectSumsOf(added[key].tasks[task], plan.tasks[task].kind, rows.tasks[task], own);
    }
    ASSERT_FALSE(HasFailure()) << "mark " << std::get<0>(key) << ", column " << std::get<1>(key);
  }
}

TEST_P(PortionsTest, OnlyTheFirstValuesOfAColumnGetPortions) {
  const Plan plan = SlicedPlan(100);
  const auto limit = static_cast<int64_t>(SliceNumbers::Limit(plan));
  const Rows rows = RandomRows(plan, {.rows = 4 * limit});
  std::vector<int64_t> values;
  for (int64_t row = 0; row < rows.Count(); ++row) values.push_back(row % (2 * limit));
  BatchView batch = rows.View();
  batch.inputs = {{"a", ViewOf(Dtype::kInt64, values)}, {"b", ViewOf(Dtype::kInt64, values)}};
  const auto window = Open(plan);
  window->Mark(1);
  Require(window->Append(batch));
  Require(window->Wait(Depth::kStreaming));
  std::map<PortionKey, AddedPortion> added;
  AddPortions(window->TakePortions(), added);
  ASSERT_EQ(std::ssize(added), 1 + 2 * limit);
  for (int64_t value = 0; value < limit; ++value) ASSERT_EQ((added[{1, 1, value}].rows), 2);
}

TEST_P(PortionsTest, ThousandsOfTinyBatchesAllArriveAndResetForgetsThem) {
  const Plan plan = PlanOf(1000);
  const auto window = Open(plan);
  const Rows rows = FairRows();
  window->Mark(1);
  Require(window->Append(WrongRows().View()));
  Require(window->Flush());
  Require(window->Append(WrongRows().View()));
  Require(window->Reset());
  constexpr uint64_t kBatches = 10'000;
  for (uint64_t mark = 2; mark < 2 + kBatches; ++mark) {
    window->Mark(mark);
    Require(window->Append(rows.View()));
  }
  ExpectFairWindow(Require(window->Wait(Depth::kFull)));
  const Portions portions = window->TakePortions();
  ASSERT_EQ(portions.list.size(), kBatches);
  for (size_t i = 0; i < kBatches; ++i) {
    ASSERT_EQ(portions.list[i].mark, 2 + i);
    ASSERT_NEAR(portions.sums[i].cell.sums.term[kLoss] / 4, 0.5571803, kSevenPlaces);
  }
}

}  // namespace
}  // namespace recmeter::test
