// Batches that the device takes from pinned memory itself.

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "gpu/fetch_plan.h"
#include "metrics/cpu/cpu_engine.h"
#include "tests/engine/every_metric.h"
#include "tests/engine/pack_batch.h"
#include "tests/engine/selections.h"
#include "tests/gpu/gpu_fixture.h"

namespace recmeter::test {
namespace {

class FetchPlanTest : public testing::Test {
 protected:
  static constexpr uint32_t kRows = 20'000;

  BatchView Packed(size_t offset = 0) {
    std::span<std::byte> room = std::span(ring_).subspan(offset);
    return PackBatch(rows_.View(), room);
  }

  std::optional<gpu::Fetch> Plan(const BatchView& batch, int64_t first_row = 0, uint32_t rows = kRows) {
    return gpu::PlanFetch(plan_, {batch, first_row, rows, 0}, ring_, landing_);
  }

  // Plays the copies. Then each float32 column must be where the plan says.
  void ExpectLands(const gpu::Fetch& fetch, int64_t first_row) {
    for (const gpu::Fetch::Copy& copy : fetch.copies) {
      EXPECT_GE(copy.from.size(), gpu::kLeastCopyBytes);
      ASSERT_GE(copy.from.data(), ring_.data());
      ASSERT_LE(copy.from.data() + copy.from.size(), ring_.data() + ring_.size());
      ASSERT_LE(copy.to + copy.from.size(), landing_.data() + fetch.landed_bytes);
      std::ranges::copy(copy.from, copy.to);
    }
    const TaskRows& task = rows_.tasks[0];
    const std::vector<float>* sent[] = {&task.predictions, &task.labels, &task.weights};
    ASSERT_EQ(fetch.columns.size(), 3);
    for (const gpu::FetchedColumn& column : fetch.columns) {
      const float* expected = sent[column.tile_offset / (gpu::kTileRows * sizeof(float))]->data() + first_row;
      EXPECT_EQ(std::memcmp(column.values, expected, column.rows * sizeof(float)), 0);
    }
  }

  recmeter::Plan plan_ = PlanOf(kRows);
  Rows rows_ = RandomRows(plan_, {.rows = kRows, .weights = Weights::kModerate});
  std::vector<std::byte> ring_ = std::vector<std::byte>(2 << 20);
  std::vector<std::byte> landing_ = std::vector<std::byte>(1 << 20);
};

TEST_F(FetchPlanTest, NeighbouringColumnsTakeOneCopy) {
  const BatchView batch = Packed(8);
  const gpu::Fetch fetch = Plan(batch, 5001, 10'000).value();
  EXPECT_EQ(fetch.copies.size(), 1);
  ExpectLands(fetch, 5001);
}

TEST_F(FetchPlanTest, AShortColumnAtTheEndOfTheMemoryIsCopiedWithWhatPrecedesIt) {
  BatchView batch = Packed();
  std::span<std::byte> room = std::span(ring_).last(3 * kRows * sizeof(float));
  batch.tasks[0].weights = PackBatch(rows_.View(), room).tasks[0].weights;
  const gpu::Fetch fetch = Plan(batch, 10'000, 10'000).value();
  EXPECT_EQ(fetch.copies.size(), 2);
  ExpectLands(fetch, 10'000);
}

TEST_F(FetchPlanTest, LeavesToTheHostWhatTheDeviceCannotTake) {
  BatchView batch = Packed();
  ASSERT_TRUE(Plan(batch).has_value());
  EXPECT_FALSE(Plan(batch, 0, 100).has_value()) << "too few";
  EXPECT_FALSE(Plan(Packed(1)).has_value()) << "not aligned";
  EXPECT_FALSE(gpu::PlanFetch(plan_, {batch, 0, kRows, 0}, ring_, std::span(landing_).first(200'000)).has_value());
  EXPECT_FALSE(gpu::PlanFetch(plan_, {batch, 0, kRows, 0}, std::span(ring_).first(239'999), landing_).has_value());
  batch.tasks[0].labels = rows_.View().tasks[0].labels;
  EXPECT_FALSE(Plan(batch).has_value()) << "a column lies elsewhere";
  plan_.tasks[0].positive_label = 3;
  EXPECT_FALSE(Plan(Packed()).has_value());
}

class GpuFetchTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    engine_ = CreateEngine({.warmup_iterations = 0});
    pin_ = Require(engine_->PinMemory(ring_));
  }

  // Through the ring, which is overwritten as soon as it may be.
  void Append(auto& sink, const BatchView& batch) {
    std::span<std::byte> room = ring_;
    Require(sink.Append(PackBatch(batch, room)));
    std::fill(ring_.data(), room.data(), std::byte{0x3E});
  }

  std::vector<std::byte> ring_ = std::vector<std::byte>(32 << 20);
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Pin> pin_;
};

TEST_F(GpuFetchTest, FetchedAndStagedRowsShareReplays) {
  const Plan plan = MixedPlan(100'003);
  const Rows rows =
      RandomRows(plan, {.rows = 700'000, .weights = Weights::kModerate, .ignored_share = 0.05, .groups = 99});
  const auto window = Require(engine_->OpenWindow(plan));
  const auto evaluation = Require(engine_->OpenEvaluation(MixedPlan(rows.Count())));
  int64_t end = 0;
  for (const int64_t count : {5000, 7, 3001, 1, 20'000, 300, 9000, 0, 550'000, 33, 12'345}) {
    Append(*window, rows.View(end, end + count));
    end += count;
    if (count != 9000 && count != 12'345) continue;
    EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
  }
  EXPECT_EQ(counters_.fetched_rows, end - 7 - 1 - 300 - 33);
  for (int64_t first = 0; first < rows.Count(); first += 70'000) Append(*evaluation, rows.View(first, first + 70'000));
  EXPECT_AS_ORACLE(MixedPlan(rows.Count()), rows, Require(evaluation->Wait()));
}

TEST_F(GpuFetchTest, EveryDtypeGivesTheBitsOfStaging) {
  constexpr int64_t kRows = 30'001;
  Plan plan = {{{.grouped_auc = true}, {.kind = TaskKind::kLogit}, {.rounds_scores = true}}, 4 * kRows};
  const auto fetching = Require(engine_->OpenWindow(plan));
  const auto staging = Require(engine_->OpenWindow(plan));
  std::mt19937_64 random(1);
  const Rows plain = RandomRows(plan, {.rows = 100, .groups = 5});
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat64, Dtype::kUint8,
                            Dtype::kInt32, Dtype::kInt64}) {
    SCOPED_TRACE(testing::Message() << "dtype " << static_cast<int>(dtype));
    // Any bits at all, and among them enough probabilities and hard labels.
    std::vector<uint64_t> noise(kRows);
    std::ranges::generate(noise, std::ref(random));
    for (int64_t i = 0; dtype == Dtype::kFloat64 && i < kRows; i += 2) {
      noise[i] = std::bit_cast<uint64_t>(std::generate_canonical<double, 53>(random));
    }
    std::vector<float> bits(kRows);
    std::ranges::generate(bits, [&] { return static_cast<float>(random() % 2); });
    const EncodedColumn labels(dtype, bits);
    const ColumnView any = {dtype, std::as_bytes(std::span(noise)).first(kRows * DtypeBytes(dtype))};
    const EncodedColumn few_keys(Dtype::kUint8, bits);
    const BatchView batch = {.rows = kRows,
                             .tasks = {{any, labels.View()}, {any, labels.View()}, {any, labels.View(), any}},
                             .grouping_keys = dtype >= Dtype::kUint8 ? any : few_keys.View()};

    // The staged rows around them must be folded once, whoever folds those.
    const auto totals_of = [&](Window& window, const auto& append) {
      Require(window.Reset());
      Require(window.Append(plain.View()));
      append();
      Require(window.Append(plain.View()));
      return Require(window.Wait(Depth::kFull));
    };
    const int64_t fetched_rows = counters_.fetched_rows;
    const Totals expected = totals_of(*staging, [&] { Require(staging->Append(batch)); });
    Totals totals = totals_of(*fetching, [&] { Append(*fetching, batch); });
    EXPECT_EQ(counters_.fetched_rows, fetched_rows + kRows);
    for (size_t i = 0; i < totals.tasks.size(); ++i) {
      TaskTotals& task = totals.tasks[i];
      const TaskTotals& wanted = expected.tasks[i];
      EXPECT_EQ(task.groups.groups, wanted.groups.groups);
      // These sums have no fixed order, but without weights they are exact.
      task.groups = wanted.groups;
      if (batch.tasks[i].weights.has_value()) task.lifetime_pairs = wanted.lifetime_pairs;
      EXPECT_EQ(std::memcmp(&task, &wanted, sizeof(TaskTotals)), 0) << "task " << i;
    }
  }
}

TEST_F(GpuFetchTest, InputsAndWideScoresAgreeWithTheCpu) {
  const EveryMetric every;
  std::vector<TaskConfig> tasks = {
      {"click", TaskKind::kProbability, {"auc", "segmented_ne:input=segment:num_groups=5", "output:input=price"}}};
  Selection selection = Require(Select(tasks, Keys::kAbsent));
  selection.plan.window_rows = 20'000;
  BatchView batch = every.View(0, 13'000);
  batch.tasks.resize(1);
  batch.grouping_keys.reset();
  std::erase_if(batch.inputs, [](const NamedColumnView& input) { return input.name == "session_id"; });
  const auto judge = CreateCpuEngine();
  const auto expected = Require(judge->OpenEvaluation(selection.plan));
  const auto evaluation = Require(engine_->OpenEvaluation(selection.plan));
  Require(expected->Append(batch));
  Append(*evaluation, batch);
  EXPECT_EQ(counters_.fetched_rows, batch.rows);
  EXPECT_EQ(Differences(selection, Require(expected->Wait()), Require(evaluation->Wait())), "");
}

TEST_F(GpuFetchTest, AWriterThatScribblesHarmsNoOtherWindow) {
  const Plan plan = MixedPlan(50'000);
  const Rows rows = RandomRows(plan, {.rows = 160'000, .weights = Weights::kModerate, .groups = 99});
  const auto spoilt = Require(engine_->OpenWindow(plan));
  const auto window = Require(engine_->OpenWindow(plan));
  std::span<std::byte> room = ring_;
  const BatchView batch = PackBatch(rows.View(0, 8000), room);
  const std::span words(reinterpret_cast<uint32_t*>(ring_.data()), reinterpret_cast<uint32_t*>(room.data()));
  const std::jthread writer([&](const std::stop_token& stop) {
    for (std::mt19937 random(1); !stop.stop_requested();) {
      std::atomic_ref(words[random() % words.size()]).store(random(), std::memory_order_relaxed);
    }
  });
  for (int64_t first = 0; first < rows.Count(); first += batch.rows) {
    Require(spoilt->Append(batch));
    Stream(*window, rows, first, first + batch.rows, batch.rows);
  }
  EXPECT_EQ(Require(spoilt->Wait(Depth::kFull)).rows, rows.Count());
  EXPECT_EQ(counters_.fetched_rows, rows.Count());
  EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
}

TEST_F(GpuFetchTest, RowsOutliveTheirPinAndARefusedPinHarmsNothing) {
  const Rows rows = FairRows().Repeated(5000);
  const auto window = Require(engine_->OpenWindow(PlanOf(100'000)));
  EXPECT_EQ(engine_->PinMemory(ring_).status().code(), absl::StatusCode::kFailedPrecondition);
  Append(*window, rows.View());
  pin_.reset();
  Append(*window, rows.View());
  EXPECT_EQ(counters_.fetched_rows, rows.Count());
  const Totals totals = Require(window->Wait(Depth::kFull));
  EXPECT_EQ(totals.rows, 2 * rows.Count());
  ExpectFairWindow(totals);
}

}  // namespace
}  // namespace recmeter::test
