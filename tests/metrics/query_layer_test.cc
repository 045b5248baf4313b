// What tests/python/retrieval/ cannot reach through the package.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>
#include <vector>

#include "metrics/cpu/budget.h"
#include "metrics/cpu/cpu_engine.h"
#include "metrics/families/selection.h"
#include "metrics/queries/layer.h"
#include "metrics/queries/tally.h"
#include "metrics/query_kinds.h"
#include "metrics/query_rows.h"
#include "metrics/sharing.h"
#include "metrics/validation.h"

namespace recmeter {
namespace {

class QueryLayerTest : public testing::Test {
 protected:
  QueryLayerTest() { selection_.plan.window_rows = 3; }

  std::unique_ptr<Window> Open() { return OpenWindowOn(*engine_, selection_.plan).value(); }

  static absl::Status Send(Window& window, const std::vector<double>& predictions, const std::vector<double>& labels,
                           const std::vector<int64_t>& sessions) {
    const auto view = [](Dtype dtype, const auto& values) {
      return ColumnView{dtype, std::as_bytes(std::span(values))};
    };
    return window.Append({.rows = std::ssize(labels),
                          .tasks = {{view(Dtype::kFloat64, predictions), view(Dtype::kFloat64, labels)}},
                          .inputs = {{"session_id", view(Dtype::kInt64, sessions)}}});
  }

  static void Move(Window& from, Window& to) {
    std::vector<std::byte> bytes;
    const ByteSink sink = [&](std::span<const std::byte> more) {
      bytes.insert(bytes.end(), more.begin(), more.end());
      return absl::OkStatus();
    };
    ASSERT_TRUE(from.Save(sink).ok());
    std::span<const std::byte> left = bytes;
    const ByteSource source = [&](std::span<std::byte> out) {
      std::ranges::copy(left.first(out.size()), out.begin());
      left = left.subspan(out.size());
      return absl::OkStatus();
    };
    ASSERT_TRUE(to.Restore(source).ok());
  }

  template <typename T = double>
  T Read(Window& window, std::string_view name) const {
    const auto value =
        std::ranges::find_if(selection_.tasks[0], [&](const Selected& one) { return one.Matches(name); });
    return std::get<T>(value->Evaluate(selection_.plan, window.Wait(Depth::kFull).value(), 0));
  }

  Selection selection_ =
      Select(std::vector<TaskConfig>{{.name = "t", .kind = kRetrievalKind, .metrics = {"mrr", "map", "ndcg"}}},
             Keys::kAbsent)
          .value();
  std::unique_ptr<Engine> engine_ = CreateCpuEngine({});
};

TEST_F(QueryLayerTest, RestoredWindowGoesOnWithItsOpenSession) {
  const std::unique_ptr<Window> saved = Open();
  ASSERT_TRUE(Send(*saved, {2, 1, 5, 1}, {0, 1, 1, 1}, {1, 1, 2, 3}).ok());
  const std::unique_ptr<Window> restored = Open();
  Move(*saved, *restored);
  ASSERT_TRUE(Send(*restored, {2}, {0}, {3}).ok());
  EXPECT_EQ(Read(*restored, "window.mrr"), (1 + 0.5) / 2);
  EXPECT_EQ(Read(*restored, "lifetime.mrr"), (0.5 + 1 + 0.5) / 3);
}

TEST_F(QueryLayerTest, PartsOfQueriesAreNoticedHoweverFarApartAndAcrossAPause) {
  const std::unique_ptr<Window> window = Open();
  std::vector<int64_t> ids(10 * ScatterWatch::kMostIds);
  std::iota(ids.begin(), ids.end(), 0);
  const std::vector<double> ones(ids.size(), 1);
  ASSERT_TRUE(Send(*window, ones, ones, ids).ok());
  EXPECT_EQ(Read(*window, "lifetime.mrr"), 1);
  const std::unique_ptr<Window> restored = Open();
  Move(*window, *restored);
  ids.resize(500);
  const std::vector<double> zeros(ids.size());
  ASSERT_TRUE(Send(*restored, zeros, zeros, ids).ok());
  EXPECT_THAT(Read<Undefined>(*restored, "lifetime.mrr").reason, testing::HasSubstr("came back"));
}

TEST_F(QueryLayerTest, WindowThatIsFittedToTheMachineHasAsManyQueriesAsRows) {
  constexpr int64_t kRows = 50'000;
  engine_ = CreateCpuEngine({.machine_bytes = 256 << 10});
  selection_.plan.window_rows = kDefaultWindowRows;
  const std::unique_ptr<Window> window = Open();
  ASSERT_TRUE(Send(*window, std::vector<double>(kValuesPerRelevant * kRows, 1), std::vector<double>(kRows, 1),
                   std::vector<int64_t>(kRows))
                  .ok());
  const int64_t rows = window->Wait(Depth::kFull)->window_rows;
  EXPECT_LT(rows, kRows);
  EXPECT_EQ(Read<int64_t>(*window, "window.queries"), rows);
}

TEST_F(QueryLayerTest, WindowThatIsFittedToTheMachineNeverOutgrowsItThoughNobodyReads) {
  constexpr int64_t kMachineBytes = 4 << 20;
  constexpr int64_t kRows = 2000;
  engine_ = CreateCpuEngine({.machine_bytes = kMachineBytes});
  selection_.plan.window_rows = kDefaultWindowRows;
  const int64_t before = cpu::PromisedBytes();
  const cpu::BudgetLimit limit(before + kMachineBytes, "");
  const std::unique_ptr<Window> window = Open();
  const std::vector<double> three_relevant(3 * kValuesPerRelevant * kRows, 1);
  for (int batch = 0; batch < 200; ++batch) {
    ASSERT_EQ(window->Reserve({}), absl::OkStatus()) << batch;
    ASSERT_TRUE(Send(*window, three_relevant, std::vector<double>(kRows, 1), std::vector<int64_t>(kRows)).ok());
  }
  EXPECT_EQ(window->Wait(Depth::kFull)->window_rows, MostWindowRowsOnCpu(EnginePlan(selection_.plan), kMachineBytes));
  EXPECT_NEAR(static_cast<double>(cpu::PromisedBytes() - before), kMachineBytes / 2.0, kMachineBytes / 10.0);
}

TEST_F(QueryLayerTest, WindowIsChargedForTheQueriesThatItHolds) {
  constexpr int64_t kRows = 20'000;
  selection_.plan.window_rows = kRows;
  QueryTally tally(selection_.plan, 0);
  const std::vector<double> ones(kValuesPerRelevant * kRows, 1);
  const ColumnView queries = {Dtype::kFloat64, std::as_bytes(std::span(ones))};
  const BatchView batch = {.rows = kRows, .tasks = {{queries, {Dtype::kFloat64, queries.bytes.first(8 * kRows)}}}};
  const int64_t before = cpu::PromisedBytes();
  for (int round = 0; round < 3; ++round) {
    tally.Append(batch);
    EXPECT_GE(cpu::PromisedBytes() - before, 20 * kRows);
    EXPECT_LT(cpu::PromisedBytes() - before, 25 * kRows);
  }
  const cpu::BudgetLimit limit(before + kRows, "");
  EXPECT_THAT(tally.CheckRoom().message(), testing::HasSubstr("no more queries can be held"));
}

TEST_F(QueryLayerTest, PlacesThatCannotBeAreRefusedOrMadePossible) {
  const std::unique_ptr<Window> window = Open();
  EXPECT_TRUE(absl::IsInvalidArgument(Send(*window, {0, 1}, {1}, {0})));
  // Both claim the first place alone. Then come a count below 0, and a tie of nothing.
  ASSERT_TRUE(Send(*window, {0, 1, 1, 0, 1, 1, -1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0}, {1, 1, 1}, {0, 0, 0}).ok());
  EXPECT_DOUBLE_EQ(Read(*window, "window.ndcg"), 1);
  EXPECT_EQ(window->Wait(Depth::kFull)->tasks[0].invalid_rows.prediction, 2);
}

TEST_F(QueryLayerTest, RejectedQueryIsToldWhichOfItsCountsCannotBe) {
  const std::vector<double> values = {0, 1, 1, 2.5, 1, 1, 4, 1, 1};
  const ColumnView query = {Dtype::kFloat64, std::as_bytes(std::span(values))};
  const BatchView batch = {.rows = 1, .tasks = {{query, {Dtype::kFloat64, query.bytes.last(sizeof(double))}}}};
  EXPECT_EQ(CheckRows(selection_.plan, batch, {}).message(),
            "task 0, row 0: a relevant candidate has 2.5 that score higher and 1 that score the same; these counts are "
            "whole numbers, from 0 and from 1");
}

TEST_F(QueryLayerTest, QueryWithTooManyRelevantCandidatesIsRefused) {
  const std::unique_ptr<Window> window = Open();
  EXPECT_TRUE(Send(*window, std::vector<double>(kValuesPerRelevant * kMostRelevant), {1}, {0}).ok());
  EXPECT_TRUE(
      absl::IsInvalidArgument(Send(*window, std::vector<double>(kValuesPerRelevant * (kMostRelevant + 1)), {1}, {0})));
}

TEST_F(QueryLayerTest, SessionThatFillsSeveralBatchesLeavesTheWindowWithItsLastRow) {
  const std::unique_ptr<Window> window = Open();
  for (const double score : {5, 4, 3, 2}) ASSERT_TRUE(Send(*window, {score}, {score == 2 ? 1.0 : 0.0}, {7}).ok());
  EXPECT_EQ(Read(*window, "window.mrr"), 0.25);
  ASSERT_TRUE(Send(*window, {2, 1}, {1, 0}, {8, 8}).ok());
  EXPECT_EQ(Read(*window, "window.mrr"), (0.25 + 1) / 2);
  ASSERT_TRUE(Send(*window, {0}, {0}, {8}).ok());
  EXPECT_EQ(Read(*window, "window.mrr"), 1);
  EXPECT_EQ(Read(*window, "lifetime.mrr"), (0.25 + 1) / 2);
}

// The GPU engine would send off the parts gathered so far as a batch of their own.
TEST_F(QueryLayerTest, NoOtherRunGetsInWhileTheEngineNeedsABatchWhole) {
  struct CountedSharing final : Sharing {
    void StepAside(absl::FunctionRef<void()> work) override {
      ++steps;
      work();
    }
    void LetOthersIn() override {}
    int steps = 0;
  };
  const std::vector<double> ones(3 * 4096, 1);
  const ColumnView one = {Dtype::kFloat64, std::as_bytes(std::span(ones).first(1))};
  const ColumnView query = {Dtype::kFloat64, std::as_bytes(std::span(ones))};
  const BatchView part = {.rows = 1,
                          .tasks = {{query, one}, {one, one}},
                          .inputs = {{"session_id", {Dtype::kInt64, one.bytes}}},
                          .continued = true};
  for (const std::string metric : {"ne", "gauc"}) {
    const std::vector<TaskConfig> tasks = {{.name = "a", .kind = kRetrievalKind}, {.name = "b", .metrics = {metric}}};
    selection_ = Select(tasks, Keys::kAbsent).value();
    selection_.plan.window_rows = 3;
    const std::unique_ptr<Window> window = Open();
    CountedSharing sharing;
    const Sharing::Scope scope(&sharing);
    ASSERT_TRUE(window->Append(part).ok());
    EXPECT_EQ(sharing.steps == 0, metric == "gauc") << metric;
  }
}

TEST_F(QueryLayerTest, TieThatEndsWhereAStepOfTheIntegralDoesIsWhole) {
  for (const int tied : {512, 513, 514, 1026}) {
    const std::unique_ptr<Window> window = Open();
    ASSERT_TRUE(Send(*window, {0, static_cast<double>(tied), 1}, {1}, {0}).ok());
    double harmonic = 0;
    for (int place = 1; place <= tied; ++place) harmonic += 1.0 / place;
    EXPECT_NEAR(Read(*window, "window.map") * tied, harmonic, 1e-10) << tied;
  }
}

TEST_F(QueryLayerTest, TieOfAnySizeIsScoredAtOnce) {
  const std::unique_ptr<Window> window = Open();
  constexpr double kTied = 1e15;
  ASSERT_TRUE(Send(*window, {0, kTied, 1}, {1}, {0}).ok());
  const double harmonic = std::log(kTied) + std::numbers::egamma;
  EXPECT_NEAR(Read(*window, "window.mrr") * kTied, harmonic, 1e-9);
  EXPECT_NEAR(Read(*window, "window.map") * kTied, harmonic, 1e-9);
}

}  // namespace
}  // namespace recmeter
