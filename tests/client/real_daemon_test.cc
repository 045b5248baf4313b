// The library against a recmeterd child process.

#include <sys/mman.h>

#include <cmath>
#include <future>

#include "client/cli/commands/commands.h"
#include "recmeter/client.h"
#include "tests/client/built_daemon.h"
#include "tests/client/flaky_proxy.h"
#include "tests/client/scratch_folder.h"
#include "tests/client/support.h"

namespace recmeter::client {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using enum absl::StatusCode;

double WindowValue(const v1::Snapshot& snapshot, const std::string& name, int task = 0) {
  for (const v1::MetricValue& value : snapshot.tasks(task).window()) {
    if (value.name() == name && value.result_case() == v1::MetricValue::kValue) return value.value();
  }
  return std::nan("");
}

void ExpectTheFourRows(const v1::Snapshot& snapshot, int64_t times = 1, int task = 0) {
  EXPECT_EQ(snapshot.rows(), 4 * times);
  EXPECT_NEAR(WindowValue(snapshot, "auc", task), kAuc, 1e-10);
  EXPECT_NEAR(WindowValue(snapshot, "ne", task), kNe, 1e-7);
}

class RealDaemonTest : public ::testing::Test {
 protected:
  std::unique_ptr<PrivateDaemon> StartDaemon() const { return StartBuiltDaemon("unix:" + folder_.Path("daemon")); }

  Writer Open(const v1::RunConfig& config = ConfigOf({"a"}), const WriterOptions& options = {}) const {
    return Must(client_.OpenWriter(Must(client_.OpenRun("r", config)), options));
  }

  Writer OpenThroughProxy(const v1::RunConfig& config, const WriterOptions& options = {}) {
    daemon_.reset();
    daemon_ = StartBuiltDaemon("unix:" + folder_.Path("daemon"), {"--max-ring-bytes=0"});
    proxy_.emplace(folder_.Path("proxy"), folder_.Path("daemon"));
    const Client client = Must(Client::Create({.address = "unix:" + folder_.Path("proxy")}));
    return Must(client.OpenWriter(Must(client.OpenRun("r", config)), options));
  }

  v1::Snapshot Get() const { return Must(client_.GetSnapshot("r")); }

  ScratchFolder folder_;
  std::unique_ptr<PrivateDaemon> daemon_ = StartDaemon();
  std::optional<FlakyProxy> proxy_;
  Client client_ = Must(Client::Create({.address = daemon_->address()}));
};

TEST_F(RealDaemonTest, ManagesRuns) {
  ASSERT_EQ(Open().Write(FourRows()), kOkStatus);  // The writer's destructor delivers it.
  EXPECT_THAT(client_.OpenWriter(Must(client_.OpenRun("r", ConfigOf({"a"}, 7)))).status(),
              Fails(kFailedPrecondition, "window"));
  EXPECT_THAT(client_.OpenRun("\xff", ConfigOf({"a"})).status(), Fails(kInvalidArgument, "UTF-8"));
  EXPECT_EQ(Must(client_.ListRuns()).at(0).rows(), 4);
  EXPECT_EQ(Must(client_.GetSnapshot("r", {.metrics = {"ne"}})).tasks(0).window_size(), 1);
  ASSERT_EQ(client_.ResetRun("r"), kOkStatus);
  EXPECT_EQ(Must(client_.DescribeRun("r")).rows(), 0);
  ASSERT_EQ(client_.DeleteRun("r"), kOkStatus);
  EXPECT_THAT(client_.GetSnapshot("r").status(), Fails(kNotFound, "\"r\""));
}

TEST_F(RealDaemonTest, TakesClassScoresAndInputs) {
  v1::RunConfig config = ConfigOf({"click", "topic"});
  config.set_segment_by("country");
  config.mutable_tasks(1)->set_kind(v1::TASK_KIND_MULTICLASS);
  config.mutable_tasks(1)->set_classes(2);
  Writer writer = Open(config);
  // Only in the last row is the label not the best scored class.
  constexpr float kScores[] = {0, 1, 1, 0, 0, 1, 0, 1};
  const std::vector<int32_t> countries(4, 49);
  Batch batch{.predictions = {Column(kPredictions), Column(kPredictions)},
              .labels = {Column(kLabels), Column(kLabels)},
              .inputs = {{"country", Column(countries)}},
              .segment_names = {{49, "de"}}};
  EXPECT_THAT(writer.Write(batch), Fails(kInvalidArgument, "send 2, one for each class"));
  batch.predictions[1] = ClassScores(kScores, 4, 2);
  ASSERT_EQ(writer.Write(batch), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(WindowValue(Get(), "multiclass_recall_0", /*task=*/1), 0.75);
  ASSERT_EQ(Get().tasks(0).slices_size(), 1);
  EXPECT_EQ(Get().tasks(0).slices(0).name(), "de");
}

TEST_F(RealDaemonTest, NeverCutsABatchThatAMetricNeedsWhole) {
  v1::RunConfig config = ConfigOf({"a"});
  config.mutable_tasks(0)->add_metrics()->set_name("scalar");
  Writer writer = Open(config);
  const int64_t most_rows = Must(client_.DescribeRun("r")).max_batch_rows();
  EXPECT_THAT(writer.Write(RepeatedRows(most_rows / 4 + 1).batch()), Fails(kInvalidArgument, "write at most"));
  ASSERT_EQ(writer.Write(RepeatedRows(most_rows / 4).batch()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), most_rows);
}

TEST_F(RealDaemonTest, InputMayBeOverwrittenAtOnce) {
  Writer writer = Open();
  std::array<float, 4> predictions{};
  for (int i = 0; i < 200; ++i) {
    predictions = kPredictions;
    ASSERT_EQ(writer.Write({.predictions = {Column(predictions)}, .labels = {Column(kLabels)}}), kOkStatus);
    predictions.fill(0.5F);
  }
  ASSERT_EQ(writer.Close(), kOkStatus);
  ExpectTheFourRows(Get(), 200);
}

TEST_F(RealDaemonTest, ReadOnlyTransposedInputMayBeUnmappedAtOnce) {
  constexpr size_t kPageBytes = 4096;
  void* page = mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  auto* values = static_cast<float*>(page);  // Each row holds: prediction, 1 - prediction, label.
  for (size_t row = 0; row < 4; ++row) {
    std::ranges::copy(std::array{kPredictions[row], 1 - kPredictions[row], kLabels[row]}, values + 3 * row);
  }
  ASSERT_EQ(mprotect(page, kPageBytes, PROT_READ), 0);
  Writer writer = Open(ConfigOf({"a", "b"}));
  ASSERT_EQ(writer.Write({.predictions = Matrix(values, {2, 4, 1, 3}), .labels = Matrix(values + 2, {2, 4, 0, 3})}),
            kOkStatus);
  ASSERT_EQ(munmap(page, kPageBytes), 0);
  ASSERT_EQ(writer.Close(), kOkStatus);
  ExpectTheFourRows(Get());
  EXPECT_EQ(WindowValue(Get(), "auc", 1), 1 - kAuc);
}

TEST_F(RealDaemonTest, EveryDtypeMeansTheSame) {
  const uint16_t halves[] = {0x3b00, 0x3900, 0x3600, 0x3000};
  const uint16_t bfloats[] = {0x3f60, 0x3f20, 0x3ec0, 0x3e00};
  const double doubles[] = {0.875, 0.625, 0.375, 0.125};
  const bool bools[] = {true, false, true, false};
  const int32_t ints[] = {1, 0, 1, 0};
  const int64_t longs[] = {1, 0, 1, 0};
  Writer writer = Open(ConfigOf({"a", "b", "c"}));
  ASSERT_EQ(
      writer.Write({.predictions = {{halves, Dtype::kFloat16, 4}, {bfloats, Dtype::kBfloat16, 4}, Column(doubles)},
                    .labels = {Column(bools), Column(ints), Column(longs)}}),
      kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  for (int task = 0; task < 3; ++task) ExpectTheFourRows(Get(), 1, task);
}

TEST_F(RealDaemonTest, TakesEightMillionRowsInOneCall) {
  Writer writer = Open(ConfigOf({"a"}, 10'000'000));
  ASSERT_EQ(writer.Write(RepeatedRows(2'000'000).batch()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  ExpectTheFourRows(Get(), 2'000'000);
}

TEST_F(RealDaemonTest, BatchLargerThanTheMappedRingKeepsItsPlace) {
  Writer writer = Open(ConfigOf({"a"}, 4), {.membership = Membership(), .max_pending_bytes = 8192});
  const std::vector<float> ties(4000, 0.5F);
  const std::vector<uint8_t> ones(4000, 1);
  for (int round = 1; round <= 20; ++round) {
    ASSERT_EQ(writer.Write({.predictions = {Column(ties)}, .labels = {Column(ones)}}), kOkStatus);
    for (int i = 0; i < round; ++i) ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  }
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), 20 * 4000 + 210 * 4);
  EXPECT_EQ(WindowValue(Get(), "auc"), kAuc);
}

TEST_F(RealDaemonTest, BatchWhoseAcknowledgementWasLostCountsOnce) {
  Writer writer = OpenThroughProxy(ConfigOf({"a"}));
  proxy_->LoseReplies();
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_TRUE(Eventually([&] { return Get().rows() == 4; }));
  EXPECT_EQ(writer.counts().pending_rows, 4);
  proxy_->CutNow();
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(writer.counts().accepted_rows, 4);
  ExpectTheFourRows(Get());
}

TEST_F(RealDaemonTest, BatchesCutInTheMiddleCountOnceAndTheRankStays) {
  Writer writer = OpenThroughProxy(ConfigOf({"a"}, 2'000'000), {.membership = Membership()});
  const RepeatedRows rows(50'000);  // 1.6 MB, which is two messages.
  proxy_->CutAfter(4'500'000);
  for (int i = 0; i < 8; ++i) ASSERT_EQ(writer.Write(rows.batch()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_GE(proxy_->connections(), 3);
  const v1::Snapshot snapshot = Get();
  ExpectTheFourRows(snapshot, 400'000);
  EXPECT_EQ(snapshot.attempt(), 1);
  EXPECT_EQ(snapshot.ranks(0).step(), 8);
  EXPECT_TRUE(snapshot.ranks(0).closed());
}

TEST_F(RealDaemonTest, RefusalIsReportedOnceAndTheWriterGoesOn) {
  v1::RunConfig config = ConfigOf({"a"});
  config.set_on_invalid(v1::ON_INVALID_REJECT);
  Writer writer = OpenThroughProxy(config);
  const float two = 2;
  ASSERT_EQ(writer.Write({.predictions = {Column(&two, 4, 0)}, .labels = {Column(kLabels)}}), kOkStatus);
  EXPECT_THAT(writer.Flush(), Fails(kInvalidArgument, "refused batch 1 (4 rows)"));
  proxy_->CutNow();  // The next stream repeats the refusal.
  ASSERT_TRUE(Eventually([&] { return proxy_->connections() == 2; }));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_THAT(writer.counts(), ::testing::FieldsAre(8, 4, 4, 0));
  ExpectTheFourRows(Get());
  EXPECT_THAT(writer.Write(FourRows()), Fails(kFailedPrecondition, "closed"));
}

TEST_F(RealDaemonTest, RunLostInARestartIsReportedEvenIfItsNameIsBack) {
  Writer writer = Open();
  daemon_.reset();
  EXPECT_THAT(client_.ListRuns().status(), Fails(kUnavailable, "cannot reach recmeterd at unix:"));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  daemon_ = StartDaemon();
  ASSERT_TRUE(Eventually([&] { return client_.OpenRun("r", ConfigOf({"a"})).ok(); }));
  EXPECT_THAT(writer.Flush(), Fails(kNotFound, "run \"r\" is lost"));
  EXPECT_THAT(writer.Write(FourRows()), Fails(kNotFound, "is lost"));
  EXPECT_EQ(Get().rows(), 0);
}

TEST_F(RealDaemonTest, NewAttemptFencesOutTheOld) {
  Writer old_writer = Open(ConfigOf({"a"}), {.membership = Membership()});
  ASSERT_EQ(old_writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(old_writer.Flush(), kOkStatus);
  Writer new_writer = Open(ConfigOf({"a"}), {.membership = Membership(), .resume = true});
  ASSERT_EQ(new_writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(new_writer.Flush(), kOkStatus);
  EXPECT_EQ(new_writer.attempt(), old_writer.attempt() + 1);
  old_writer.Write(FourRows()).IgnoreError();
  EXPECT_EQ(old_writer.Close().code(), kAborted);
  EXPECT_EQ(Get().rows(), 8);
}

TEST_F(RealDaemonTest, RanksShareOneEvaluationOutsideTheWindow) {
  Writer first = Open(ConfigOf({"a"}), {.membership = Membership{.rank = 0, .world_size = 2}});
  Writer second = Open(ConfigOf({"a"}), {.membership = Membership{.rank = 1, .world_size = 2}});
  for (int epoch = 0; epoch < 2; ++epoch) {
    Evaluation with_rows = Must(first.BeginEvaluation("valid"));
    Evaluation without_rows = Must(second.BeginEvaluation("valid"));
    ASSERT_EQ(with_rows.Write(FourRows()), kOkStatus);
    auto other = std::async(std::launch::async, [&] { return Must(without_rows.Finish()); });
    ExpectTheFourRows(Must(with_rows.Finish()));
    ExpectTheFourRows(other.get());
  }
  EXPECT_EQ(Must(client_.GetEvaluation("r", {.name = "valid"})).evaluation().ordinal(), 1);
  EXPECT_EQ(Must(client_.GetEvaluation("r", {.name = "valid", .ordinal = 0})).evaluation().ordinal(), 0);
  EXPECT_EQ(Get().rows(), 0);

  const v1::Snapshot alone = Must(Must(first.BeginEvaluation("test")).Finish(absl::Milliseconds(1)));
  EXPECT_THAT(alone.missing_ranks(), ::testing::ElementsAre(1));
  EXPECT_THAT(Open().BeginEvaluation("valid").status(), Fails(kFailedPrecondition, "membership"));
}

TEST_F(RealDaemonTest, GetCommandMentionsAndReadsEvaluations) {
  Writer writer = Open(ConfigOf({"a"}), {.membership = Membership()});
  Evaluation evaluation = Must(writer.BeginEvaluation("valid"));
  ASSERT_EQ(evaluation.Write(FourRows()), kOkStatus);
  Must(evaluation.Finish());
  Arguments arguments{.connection = {.address = daemon_->address()}, .run = "r"};
  EXPECT_THAT(Must(client::Get(arguments)), HasSubstr("evaluations: \"valid\"; add --evaluation"));
  arguments.evaluation = "valid";
  EXPECT_THAT(Must(client::Get(arguments)), AllOf(HasSubstr("ordinal 0): 4 rows"), HasSubstr("0.750000")));
  arguments.json = true;
  EXPECT_THAT(Must(client::Get(arguments)), HasSubstr(R"("evaluation": {"name": "valid", "attempt": 1)"));
}

TEST_F(RealDaemonTest, ReadWaitsForAStep) {
  Writer writer = Open(ConfigOf({"a"}), {.membership = Membership()});
  EXPECT_TRUE(Must(client_.GetSnapshot("r", {.wait = StepWait{5, absl::Milliseconds(1)}})).incomplete());
  Batch batch = FourRows();
  batch.step = 5;
  ASSERT_EQ(writer.Write(batch), kOkStatus);
  ExpectTheFourRows(Must(client_.GetSnapshot("r", {.wait = StepWait{5, absl::InfiniteDuration()}})));
}

TEST_F(RealDaemonTest, WatcherOutlastsAQuietSpellAndEndsWithTheRun) {
  const absl::Duration patience = absl::Seconds(120);
  Writer writer = Open();
  Watcher watcher = Must(client_.Watch("r", {.interval = absl::Milliseconds(10)}));
  EXPECT_EQ(Must(watcher.Next(patience)).rows(), 0);
  EXPECT_THAT(watcher.Next(absl::Milliseconds(20)).status(), Fails(kDeadlineExceeded, "no new snapshot"));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ExpectTheFourRows(Must(watcher.Next(patience)));
  Must(client_.Watch("r"));  // Destroyed with its call under way.
  ASSERT_EQ(client_.DeleteRun("r"), kOkStatus);
  EXPECT_EQ(watcher.Next(patience).status().code(), kNotFound);
}

}  // namespace
}  // namespace recmeter::client
