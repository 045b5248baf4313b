// Every family of metrics on the GPU, against the CPU engine.

#include <gmock/gmock.h>

#include "metrics/analysis.h"
#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/every_metric.h"
#include "tests/engine/selections.h"
#include "tests/gpu/gpu_fixture.h"

namespace recmeter::test {
namespace {

class GpuCatalogueTest : public GpuTest, public testing::WithParamInterface<bool> {
 protected:
  BatchView View(int64_t begin, int64_t count) const { return every_.View(begin, count); }

  void Feed(auto& sink, const auto& after_each) const {
    int64_t begin = 0;
    for (const int64_t count : EveryMetric::kBatches) {
      Require(sink.Append(View(begin, count)));
      after_each(begin, count);
      begin += count;
    }
  }

  void Feed(auto& sink) const {
    Feed(sink, [](int64_t, int64_t) {});
  }

  void ExpectSameSlices(const Totals& expected, const Totals& actual) const {
    const Slices wanted = ReadSlices(selection_.plan, expected, 0);
    const Slices got = ReadSlices(selection_.plan, actual, 0);
    ASSERT_GT(wanted.largest.size(), 5);  // The segments, and then those of their cross.
    ASSERT_EQ(got.largest.size(), wanted.largest.size());
    EXPECT_EQ(got.omitted, wanted.omitted);
    for (size_t i = 0; i < wanted.largest.size(); ++i) {
      EXPECT_EQ(got.largest[i].value, wanted.largest[i].value);
      EXPECT_EQ(got.largest[i].rows, wanted.largest[i].rows);
      for (size_t j = 0; j < wanted.largest[i].values.size(); ++j) {
        EXPECT_TRUE(Agree(wanted.largest[i].values[j].value, got.largest[i].values[j].value)) << i << " " << j;
      }
    }
  }

  std::unique_ptr<Engine> Gpu() {
    return CreateEngine({.cuda_graph = GetParam(), .warmup_iterations = GetParam() ? 1 : 0});
  }

  const std::unique_ptr<Engine> cpu_ = CreateCpuEngine();
  const EveryMetric every_;
  Selection selection_ = every_.selection;
};

TEST_P(GpuCatalogueTest, WindowsAgreeAfterEveryBatch) {
  const auto engine = Gpu();
  const auto window = Require(engine->OpenWindow(selection_.plan));
  const auto judge = Require(cpu_->OpenWindow(selection_.plan));
  const gpu::EngineCounters before = counters_;
  Feed(*window, [&](int64_t begin, int64_t count) {
    Require(judge->Append(View(begin, count)));
    const Totals expected = Require(judge->Wait(Depth::kFull));
    EXPECT_EQ(Differences(selection_, expected, Require(window->Wait(Depth::kStreaming))), "") << begin;
    EXPECT_EQ(Differences(selection_, expected, Require(window->Wait(Depth::kFull))), "") << begin;
  });
  ExpectSameSlices(Require(judge->Wait(Depth::kFull)), Require(window->Wait(Depth::kFull)));
  EXPECT_EQ(counters_.captures, before.captures);
  EXPECT_EQ(counters_.allocations, before.allocations);

  for (const Question question : {Question{.cuts = 20}, Question{.other_task = 1}}) {
    const std::vector<Sums> expected = Require(judge->WaitAnswer(question));
    const std::vector<Sums> actual = Require(window->WaitAnswer(question));
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < expected.size() * kTermCount; ++i) {
      const size_t term = i % kTermCount;
      EXPECT_TRUE(Agree(expected[i / kTermCount].term[term], actual[i / kTermCount].term[term])) << i;
    }
  }
}

TEST_P(GpuCatalogueTest, LifetimesCrossBetweenTheEngines) {
  const auto engine = Gpu();
  const auto window = Require(engine->OpenWindow(selection_.plan));
  const auto judge = Require(cpu_->OpenWindow(selection_.plan));
  Feed(*window);
  Feed(*judge);
  const LifetimeState from_gpu = Require(window->SaveLifetime());
  const LifetimeState from_cpu = Require(judge->SaveLifetime());
  Require(window->Reset());
  Require(judge->Reset());
  Require(window->RestoreLifetime(from_cpu));
  Require(judge->RestoreLifetime(from_gpu));
  for (Window* one : {window.get(), judge.get()}) Require(one->Append(View(100, 900)));
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, EveryMetric::kRows + 900);
  EXPECT_EQ(Differences(selection_, Require(judge->Wait(Depth::kFull)), totals), "");
}

TEST_P(GpuCatalogueTest, EvaluationsAgree) {
  selection_.plan.window_rows = kMaxWindowRows;
  const auto engine = Gpu();
  const auto evaluation = Require(engine->OpenEvaluation(selection_.plan));
  const auto judge = Require(cpu_->OpenEvaluation(selection_.plan));
  Feed(*evaluation);
  Feed(*judge);
  const Totals expected = Require(judge->Wait());
  const Totals actual = Require(evaluation->Wait());
  EXPECT_EQ(Differences(selection_, expected, actual), "");
  ExpectSameSlices(expected, actual);
}

INSTANTIATE_TEST_SUITE_P(Graphs, GpuCatalogueTest, testing::Bool());

}  // namespace
}  // namespace recmeter::test
