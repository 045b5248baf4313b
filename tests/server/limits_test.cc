// What the core does at each of its bounds.

#include "metrics/cpu/budget.h"
#include "metrics/cpu/cpu_engine.h"
#include "server/base/names.h"
#include "tests/engine/random_rows.h"
#include "tests/server/core_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;

auto PassesLimit(const std::string& name) {
  return Fails(StatusCode::kResourceExhausted, "limit --max-" + absl::StrReplaceAll(name, {{"_", "-"}}) + " is");
}

BatchPart Continued(uint64_t sequence) {
  BatchPart part = FourRows(sequence);
  part.continued = true;
  return part;
}

Pending<Reading> Finish(Run& run, const std::string& name, uint64_t ordinal, int64_t submitted_rows) {
  Pending<Reading> pending;
  run.FinishEvaluation({.evaluation = {1, {name, ordinal}},
                        .submitted_rows = submitted_rows,
                        .deadline = Clock::now() + std::chrono::hours(1)},
                       pending.reply());
  return pending;
}

TEST_F(CoreTest, BusyWorkerDelaysTheNextRead) {
  limits_.stream_queue_bytes = 100;
  const auto run = Open();
  FakeWriter writer = Writer();
  device_.Hold("Append");
  uint64_t sent = 0;
  while (sent < 100 && writer.IsReading()) writer.Send(FourRows(++sent));
  EXPECT_EQ(sent, 4);  // Of 32 bytes each.
  device_.Release();
  writer.Send(FourRows(++sent));
  EXPECT_EQ(ReadAfterQueue(*run).rows, 20);
}

TEST_F(CoreTest, AcknowledgementsToAWriterThatDoesNotReadAreMerged) {
  const auto run = Open();
  FakeWriter writer = Writer();
  for (uint64_t sequence = 1; sequence <= 1000; ++sequence) writer.Send(FourRows(sequence));
  EXPECT_EQ(ReadAfterQueue(*run).rows, 4000);
  EXPECT_LE(writer.TakeWrite().value().accepted_through, 32);  // A backlog's first batches share one.
  EXPECT_EQ(writer.TakeWrite().value().accepted_through, 1000);
}

TEST_F(CoreTest, UnreadRefusalsDelayReadsAndNoneIsLost) {
  limits_.unsent_refusals = 5;
  const auto run = Open();
  FakeWriter writer = Writer();
  uint64_t sent = 0;
  while (sent < 100 && writer.IsReading()) {
    writer.Send({.sequence = ++sent, .view = {.rows = 4}});
    ReadAfterQueue(*run);
  }
  ASSERT_LT(sent, 10);
  const size_t first = writer.TakeWrite().value().refusals.size();
  EXPECT_EQ(first + writer.TakeWrite().value().refusals.size(), sent);
  EXPECT_TRUE(writer.IsReading());
}

TEST_F(CoreTest, RunWithTooManyTasksOrRowsIsRefused) {
  limits_.tasks = 1;
  limits_.window_rows = 100;
  EXPECT_THAT(TryOpen("run", 101).status(), PassesLimit("window_rows"));
  Pending<OpenedRun> opened;
  registry_->Open("run", {.tasks = {{.name = "a"}, {.name = "b"}}, .window_rows = 100}, opened.reply());
  EXPECT_THAT(opened.Get().status(), PassesLimit("tasks"));
  EXPECT_TRUE(TryOpen("run", 100).ok());
}

TEST_F(CoreTest, RuntimesOfADeviceShareItsMemoryLimit) {
  limits_.device_memory_bytes = 250;  // A fake window takes a byte per row.
  Start(/*devices=*/1, /*runtimes_per_device=*/2);
  Open("a");
  Open("b");
  EXPECT_THAT(TryOpen("c").status(), PassesLimit("device_memory_bytes"));
  Pending<Done> deleted;
  registry_->Delete("a", deleted.reply());
  ASSERT_TRUE(deleted.Get().ok());
  EXPECT_TRUE(TryOpen("c", 150).ok());
}

TEST_F(CoreTest, MemoryThatAnotherProcessTakesIsNotCharged) {
  limits_.device_memory_bytes = 250;
  int64_t held = 0;
  std::vector<std::unique_ptr<Runtime>> runtimes;
  // The CPU engine's free bytes fall by megabytes for each window, and the probe rises by 100.
  const MemoryProbe probe = [&held] { return held += 100; };
  runtimes.push_back(Runtime::Create(0, [] { return CreateCpuEngine(); }, nullptr, probe).value());
  registry_.emplace(std::move(runtimes), limits_);
  Open("a");
  Open("b");
  EXPECT_THAT(TryOpen("c").status(), PassesLimit("device_memory_bytes"));
  registry_.reset();
}

TEST_F(CoreTest, HostMemoryLimitCoversWindowsAndEvaluations) {
  limits_.host_memory_bytes = 40 << 20;
  std::vector<std::unique_ptr<Runtime>> runtimes;
  runtimes.push_back(Runtime::Create(std::nullopt, [] { return CreateCpuEngine(); }, nullptr).value());
  registry_.emplace(std::move(runtimes), limits_);
  EXPECT_THAT(TryOpen("run", 20'000'000).status(), PassesLimit("host_memory_bytes"));
  Open();
  FakeWriter writer = Writer("w", Membership{.world_size = 1});
  EXPECT_EQ(writer.Fate(FourRows(1, {{"small"}})), absl::OkStatus());
  const auto rows = std::make_shared<test::Rows>(test::OneTask({{.5F}, {1}}).Repeated(4'000'000));
  EXPECT_THAT(writer.Fate({.sequence = 2, .evaluation = {{"large"}}, .view = rows->View(), .storage = rows}),
              PassesLimit("host_memory_bytes"));
  EXPECT_EQ(writer.Fate(FourRows(3, {{"small"}})), absl::OkStatus());
}

TEST_F(CoreTest, LaterPartsOfABatchCannotTakeTheHistogramsPastTheBudget) {
  const auto run = Open();
  FakeWriter writer = Writer();
  const auto rows = std::make_shared<test::Rows>(test::RandomRows(Read(*run).schema->plan(), {.rows = 2500}));
  const cpu::BudgetLimit limit(cpu::PromisedBytes() + 100'000, "");
  writer.Send(Continued(1));
  ASSERT_FALSE(writer.Settle({.sequence = 1, .view = rows->View(), .storage = rows}));
  EXPECT_THAT(writer.EndStatus(), Fails(StatusCode::kResourceExhausted, "histograms cannot grow"));
  EXPECT_EQ(ReadAfterQueue(*run).rows, 0);
}

TEST_F(CoreTest, DefaultWindowThatIsTooLargeForTheHostSlidesEarlierAndSaysSo) {
  constexpr int64_t kMachineBytes = 4 << 20;
  constexpr int64_t kRows = 200'000;
  std::vector<std::unique_ptr<Runtime>> runtimes;
  const auto create = [] { return CreateCpuEngine({.machine_bytes = kMachineBytes}); };
  runtimes.push_back(Runtime::Create(std::nullopt, create, nullptr).value());
  registry_.emplace(std::move(runtimes), limits_);
  const auto run = Open("run", kDefaultWindowRows);
  const int64_t most_rows = MostWindowRowsOnCpu(Read(*run).schema->plan(), kMachineBytes);
  ASSERT_LT(most_rows, kRows);
  FakeWriter writer = Writer();
  for (const uint64_t sequence : {1, 2}) {
    const auto rows = std::make_shared<test::Rows>(test::OneTask({{.5F}, {sequence == 1 ? 0.F : 1.F}}).Repeated(kRows));
    ASSERT_TRUE(writer.Settle({.sequence = sequence, .view = rows->View(), .storage = rows}));
  }
  const Reading reading = BeginRead(*run).Get().value();
  EXPECT_EQ(reading.snapshot.totals->rows, 2 * kRows);
  EXPECT_EQ(reading.snapshot.totals->window_rows, most_rows);
  const auto ctr = [&](Scope scope) {
    const std::vector<NamedValue> values = reading.Values(0, scope);
    return std::get<double>(std::ranges::find(values, "ctr", &NamedValue::name)->value);
  };
  EXPECT_EQ(ctr(Scope::kWindow), 1.0);
  EXPECT_EQ(ctr(Scope::kLifetime), 0.5);
  Pending<Answer> curves;
  run->Ask({.cuts = 2}, curves.reply());
  EXPECT_EQ(curves.Get().value().WindowRows(), most_rows);
  while (writer.last().notices.empty()) ASSERT_TRUE(writer.TakeWrite());
  EXPECT_THAT(writer.last().notices[0], testing::HasSubstr(absl::StrCat("only the latest ", most_rows, " rows")));
}

TEST_F(CoreTest, WindowThatCannotGrowEndsTheStreamAndTakesTheBatchOnceItCan) {
  limits_.host_memory_bytes = 40 << 20;
  const auto run = Open("run", kDefaultWindowRows);
  const auto rows = std::make_shared<test::Rows>(test::OneTask({{.5F}, {1}}).Repeated(100'000));
  const BatchPart part = {.sequence = 1, .view = rows->View(), .storage = rows};
  cpu::Charge others;
  others.Force(39 << 20);
  EXPECT_THAT(Writer().Fate(part), PassesLimit("host_memory_bytes"));
  others.Force(0);
  EXPECT_EQ(Writer().Fate(part), absl::OkStatus());
  const RunProgress progress = Read(*run);
  EXPECT_EQ(progress.rows, 100'000);
  EXPECT_EQ(progress.refused.rows, 0);
}

TEST_F(CoreTest, BatchesThatWaitCountTowardTheHostMemoryLimit) {
  limits_.host_memory_bytes = 40 << 20;
  limits_.stream_queue_bytes = 1 << 30;
  const auto run = Open();
  const auto weighing = [](BatchPart part) {
    part.storage_bytes = 25 << 20;
    return part;
  };
  FakeWriter writer = Writer();
  device_.Hold("Append");
  writer.Send(weighing(FourRows(1)));
  EXPECT_GT(cpu::PromisedBytes(), 25 << 20);
  EXPECT_FALSE(writer.IsReading());
  device_.Release();
  EXPECT_EQ(writer.TakeWrite().value().accepted_through, 1);
  writer.Send(weighing(Continued(2)));
  writer.Send(weighing(FourRows(2)));
  EXPECT_THAT(writer.EndStatus(), PassesLimit("host_memory_bytes"));
  EXPECT_EQ(Read(*run).refused.rows, 0);
  Eventually([] { return cpu::PromisedBytes() < 1 << 20; });
}

TEST_F(CoreTest, DeviceMemoryLimitCoversTheScratchOfQuestionsAndSeals) {
  limits_.device_memory_bytes = 203;  // A fake question takes as much as its window, and a seal a byte per row.
  const auto run = Open();
  const auto ask = [&] {
    Pending<Answer> answer;
    run->Ask({.cuts = 2}, answer.reply());
    return answer.Get().status();
  };
  EXPECT_EQ(ask(), absl::OkStatus());
  Open("other");
  EXPECT_THAT(ask(), PassesLimit("device_memory_bytes"));
  EXPECT_THAT(Writer("w", Membership{.world_size = 1}).Fate(FourRows(1, {{"valid"}})),
              PassesLimit("device_memory_bytes"));
}

TEST_F(CoreTest, OversizedBatchIsRefusedWhole) {
  limits_.batch_bytes = 80;
  const auto run = Open();
  FakeWriter writer = Writer();
  writer.Send(Continued(1));
  writer.Send(Continued(1));
  EXPECT_THAT(writer.Fate(FourRows(1)), PassesLimit("batch_bytes"));
  writer.Send(Continued(2));
  EXPECT_TRUE(writer.Fate(FourRows(2)).ok());
  EXPECT_EQ(Read(*run).rows, 8);
  EXPECT_EQ(Read(*run).refused.rows, 12);
}

TEST_F(CoreTest, SplitBatchesShareOneBudget) {
  limits_.split_batch_bytes = 80;
  Open();
  FakeWriter writer = Writer();
  {
    FakeWriter hoarder = Writer("hoarder");
    hoarder.Send(Continued(1));
    writer.Send(Continued(1));
    EXPECT_THAT(writer.Fate(FourRows(1)), PassesLimit("split_batch_bytes"));
  }
  writer.Send(Continued(2));
  EXPECT_TRUE(writer.Fate(FourRows(2)).ok());
}

TEST_F(CoreTest, RunsNamesStreamsAndRanksAreLimited) {
  limits_.runs = 1;
  limits_.name_bytes = 8;
  limits_.streams = 1;
  limits_.world_size = 4;
  Open();
  EXPECT_THAT(TryOpen("other").status(), PassesLimit("runs"));
  EXPECT_THAT(TryOpen("123456789").status(), PassesLimit("name_bytes"));
  EXPECT_THAT(Writer("writer", Membership{.world_size = 5}).EndStatus(), PassesLimit("world_size"));
  FakeWriter writer = Writer();
  EXPECT_THAT(Writer("second").EndStatus(), PassesLimit("streams"));
  EXPECT_TRUE(writer.Fate(FourRows(1)).ok());
}

TEST_F(CoreTest, OnlyWritersThatHaveLeftAreForgotten) {
  limits_.writers = 2;
  const auto run = Open();
  EXPECT_TRUE(Writer("rank", Membership{.world_size = 1}).Fate(FourRows(1)).ok());
  EXPECT_TRUE(Writer("gone").Fate(FourRows(1)).ok());
  const FakeWriter present = Writer("present");
  EXPECT_THAT(Writer("one too many").EndStatus(), PassesLimit("writers"));
  EXPECT_TRUE(Writer("rank", Membership{.world_size = 1}).Fate(FourRows(1)).ok());
  EXPECT_EQ(Read(*run).rows, 8);
}

TEST_F(CoreTest, CancelledReadsGiveUpTheirPlace) {
  limits_.waiting_calls = 1;
  const auto run = Open();
  const ReadRequest waiting{.step_wait = StepWait{.deadline = Clock::now() + std::chrono::hours(1)}};
  const Pending<Reading> first = BeginRead(*run, waiting);
  const FakeWriter behind_it = Writer();
  EXPECT_THAT(BeginRead(*run, waiting).Get().status(), PassesLimit("waiting_calls"));
  first.reply().Send(absl::CancelledError());
  EXPECT_TRUE(BeginRead(*run, {.step_wait = StepWait{}}).Get().ok());
}

TEST_F(CoreTest, EvaluationsAreLimited) {
  limits_.evaluation_rows = 6;
  limits_.open_evaluations = 1;
  limits_.sealed_evaluations = 2;
  const auto run = Open();
  FakeWriter writer = Writer("writer", Membership{.world_size = 1});
  EXPECT_TRUE(writer.Fate(FourRows(1, {{"valid", 0}})).ok());
  EXPECT_THAT(writer.Fate(FourRows(2, {{"valid", 0}})), PassesLimit("evaluation_rows"));
  EXPECT_THAT(writer.Fate(FourRows(3, {{"test", 0}})), PassesLimit("open_evaluations"));
  const Reading result = Finish(*run, "valid", 0, 8).Get().value();
  EXPECT_TRUE(result.incomplete);
  EXPECT_EQ(result.snapshot.progress().dropped.rows, 4);
  device_.AwaitCalls("~Evaluation", 1);
  EXPECT_TRUE(Finish(*run, "valid", 1, 0).Get().ok());
  EXPECT_TRUE(run->GetEvaluation({.ordinal = 0}).ok());
  EXPECT_TRUE(Finish(*run, "valid", 2, 0).Get().ok());
  EXPECT_EQ(run->GetEvaluation({.ordinal = 0}).status().code(), StatusCode::kNotFound);
}

TEST_F(CoreTest, EvaluationOutOfMemoryRefusesTheBatchAndGoesOn) {
  const auto run = Open();
  FakeWriter writer = Writer("writer", Membership{.world_size = 1});
  device_.FailNext("Reserve", absl::ResourceExhaustedError("needs 7 bytes"));
  EXPECT_THAT(writer.Fate(FourRows(1, {{"valid", 0}}, {1, 1, 2, 2})), Fails(StatusCode::kResourceExhausted, "7 bytes"));
  EXPECT_TRUE(writer.Fate(FourRows(2, {{"valid", 0}})).ok());
  EXPECT_EQ(Finish(*run, "valid", 0, 8).Get().value().snapshot.totals->rows, 4);
}

TEST_F(CoreTest, AbandonedEvaluationExpiresAndIsFreed) {
  limits_.evaluation_idle = std::chrono::milliseconds(20);
  const auto run = Open();
  FakeWriter writer = Writer("writer", Membership{.world_size = 1});
  EXPECT_TRUE(writer.Fate(FourRows(1, {{"valid", 0}})).ok());
  device_.AwaitCalls("~Evaluation", 1);
  EXPECT_THAT(writer.Fate(FourRows(2, {{"valid", 0}})), Fails(StatusCode::kFailedPrecondition, "expired"));
  EXPECT_THAT(Finish(*run, "valid", 0, 8).Get().status(),
              Fails(StatusCode::kFailedPrecondition, "--max-evaluation-idle-seconds"));
}

TEST(QuoteTest, KeepsTextAndEscapesControls) {
  EXPECT_EQ(Quote("größe \"a\"\n\x1b[2J\u009b"), R"("größe \"a\"\x0a\x1b[2J\u009b")");
  EXPECT_EQ(Quote(std::string(199, 'a') + "ö"), "\"" + std::string(199, 'a') + "\"...");
}

}  // namespace
}  // namespace recmeter::server
