// Checkpoints, restarts and history against a recmeterd that has a data folder.

#include "client/core/trainer/token.h"
#include "recmeter/client.h"
#include "tests/client/built_daemon.h"
#include "tests/client/scratch_folder.h"

namespace recmeter::client {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using enum absl::StatusCode;

class ResumeTest : public ::testing::Test {
 protected:
  ResumeTest() { Restart(); }

  // It syncs only on request, so a writer that fails to ask times out.
  void Restart(const std::string& disk_bytes = "0") {
    daemon_.reset();
    daemon_ = StartBuiltDaemon(
        address_, {"--data-dir", folder_.Path("data"), "--sync-interval-ms", "3600000", "--keep-checkpoints", "2",
                   "--history-interval-ms", "5", "--max-disk-bytes", disk_bytes});
    ASSERT_TRUE(Eventually([&] { return client_.ListRuns().ok(); }));
  }

  Writer Join(uint32_t rank = 0, uint32_t world_size = 1) const {
    return Must(client_.OpenWriter(Must(client_.OpenRun("r", ConfigOf({"a"}))),
                                   {.membership = Membership{.rank = rank, .world_size = world_size}}));
  }

  v1::Snapshot Get() const { return Must(client_.GetSnapshot("r")); }

  ScratchFolder folder_;
  std::string address_ = "unix:" + folder_.Path("daemon");
  Client client_ = Must(Client::Create({.address = address_}));
  std::unique_ptr<PrivateDaemon> daemon_;
};

TEST_F(ResumeTest, WriterAsksForASyncWheneverItWaits) {
  Writer writer = Must(client_.OpenWriter(Must(client_.OpenRun("r", ConfigOf({"a"}))), {.max_pending_bytes = 4000}));
  for (int i = 0; i < 20; ++i) ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Flush(), kOkStatus);
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  Restart();
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), 88);
}

TEST_F(ResumeTest, FullDiskIsReportedAndLosesNoBatch) {
  Restart("100kB");
  Writer writer = Join();
  ASSERT_EQ(writer.Write(RepeatedRows(10'000).batch()), kOkStatus);
  EXPECT_THAT(writer.Flush(), Fails(kResourceExhausted, "--max-disk-bytes"));
  Restart();
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), 40'000);
}

TEST_F(ResumeTest, ResumesAfterARestartWithAnotherWorldSize) {
  std::string token;
  for (uint32_t rank = 0; rank < 2; ++rank) {
    Writer writer = Join(rank, 2);
    ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
    token = Must(writer.Checkpoint());
    ASSERT_EQ(writer.Write(RepeatedRows(10).batch()), kOkStatus);
  }
  Restart();
  Writer writer = Join();
  EXPECT_THAT(Must(writer.Resume(token)), FieldsAre(8, 0, IsEmpty(), false));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  EXPECT_THAT(writer.Resume(token).status(), Fails(kFailedPrecondition, "before the first Write"));
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), 12);
  EXPECT_EQ(Get().ranks(0).step(), 2);
  EXPECT_THAT(writer.Checkpoint().status(), Fails(kFailedPrecondition, "closed"));
}

TEST_F(ResumeTest, CheckpointBeforeAnyStepHasNoRows) {
  Writer first = Join();
  const std::string token = Must(first.Checkpoint());
  Batch batch = FourRows();
  batch.step = 0;
  ASSERT_EQ(first.Write(batch), kOkStatus);
  ASSERT_EQ(first.Flush(), kOkStatus);
  EXPECT_EQ(Must(Join().Resume(token)).rows, 0);
  EXPECT_EQ(Get().rows(), 0);
}

TEST_F(ResumeTest, TokenTakesItsOwnRunBackAndTheNameWithIt) {
  Writer first = Join();
  std::vector<std::string> tokens;
  for (int step = 1; step <= 3; ++step) {
    ASSERT_EQ(first.Write(FourRows()), kOkStatus);
    tokens.push_back(Must(first.Checkpoint()));
  }
  ASSERT_EQ(first.Flush(), kOkStatus);
  ASSERT_EQ(Join().Write(FourRows()), kOkStatus);
  Writer third = Join();
  ASSERT_EQ(Must(third.BeginEvaluation("valid")).Finish().status(), kOkStatus);
  EXPECT_THAT(third.Resume("step 2").status(), Fails(kInvalidArgument, "not a token"));
  EXPECT_EQ(Must(third.Resume(tokens[1])).rows, 8);
  EXPECT_EQ(Get().run_id(), first.run_id());
  EXPECT_EQ(Must(client_.GetSnapshot("r@2")).rows(), 4);
  EXPECT_THAT(Join().Resume(tokens[2]).status(), Fails(kFailedPrecondition, "superseded"));
}

TEST_F(ResumeTest, StartWithAnotherConfigurationTakesTheNameAndBothAreTold) {
  std::atomic<int> notices = 0;
  const WriterOptions options{.membership = Membership{}, .on_notice = [&](const std::string&) { ++notices; }};
  Writer first = Must(client_.OpenWriter(Must(client_.OpenRun("r", ConfigOf({"a"}))), options));
  ASSERT_EQ(first.Write(FourRows()), kOkStatus);
  ASSERT_EQ(first.Flush(), kOkStatus);
  const v1::RunInfo changed = Must(client_.OpenRun("r", ConfigOf({"b"})));
  EXPECT_THAT(client_.OpenWriter(changed).status(), Fails(kFailedPrecondition, "another configuration"));

  Writer second = Must(client_.OpenWriter(changed, options));
  Watcher watcher = Must(client_.Watch("r"));
  ASSERT_EQ(Must(watcher.Next(absl::Minutes(2))).run_id(), first.run_id());
  ASSERT_EQ(second.Write(FourRows()), kOkStatus);
  ASSERT_EQ(first.Write(FourRows()), kOkStatus);
  ASSERT_EQ(first.Close(), kOkStatus);
  ASSERT_EQ(second.Close(), kOkStatus);
  EXPECT_EQ(notices, 2);
  EXPECT_EQ(Get().tasks(0).name(), "b");
  EXPECT_EQ(Get().rows(), 4);
  EXPECT_EQ(Must(client_.GetSnapshot("r@1")).rows(), 8);
  EXPECT_EQ(Must(watcher.Next(absl::Minutes(2))).run_id(), second.run_id());
}

TEST_F(ResumeTest, ResumeOptionContinuesWithoutATokenAndEvaluatingFencesNobody) {
  Writer first = Join();
  ASSERT_EQ(first.Write(FourRows()), kOkStatus);
  Writer second =
      Must(client_.OpenWriter(Must(client_.DescribeRun("r")), {.membership = Membership{}, .resume = true}));
  ASSERT_EQ(Must(second.BeginEvaluation("valid")).Finish().status(), kOkStatus);
  ASSERT_EQ(first.Write(FourRows()), kOkStatus);
  ASSERT_EQ(first.Flush(), kOkStatus);
  ASSERT_EQ(second.Write(FourRows()), kOkStatus);
  ASSERT_EQ(second.Close(), kOkStatus);
  EXPECT_EQ(Get().rows(), 12);
  EXPECT_EQ(first.Close().code(), kAborted);
}

TEST_F(ResumeTest, ReadsTheHistory) {
  Writer writer = Join();
  for (size_t step = 1; step <= 3; ++step) {
    ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
    ASSERT_TRUE(Eventually([&] { return Must(client_.GetHistory("r")).size() == step; }));
  }
  const HistoryQuery query{.metrics = {"ne"},
                           .max_step = 2,
                           .min_time = absl::InfinitePast(),
                           .max_time = absl::InfiniteFuture(),
                           .max_points = 1};
  const std::vector<v1::HistoryPoint> points = Must(client_.GetHistory("r", query));
  ASSERT_THAT(points, ElementsAre(::testing::Property(&v1::HistoryPoint::step, 2)));
  EXPECT_NEAR(points[0].snapshot().tasks(0).window(0).value(), kNe, 1e-7);
  EXPECT_THAT(Must(client_.GetHistory("r", {.min_time = absl::Now() + absl::Hours(1)})), IsEmpty());
}

TEST(TokenTest, KeepsBothStoredForms) {
  const Token token{.run_id = RunId("ab"), .attempt = 2, .step = 7, .rank = 3, .submitted_rows = 40};
  EXPECT_EQ(Must(Token::FromText("recmeter1:ab:2:7:3:40")), token);
  EXPECT_EQ(Must(Token::FromOrigin("ab/2/3/40", 7)), token);
  EXPECT_EQ(token.Origin(), "ab/2/3/40");
  for (const char* text : {"recmeter1:ab:2::3:0", "recmeter1:ab:2:-7:3:40"}) {
    EXPECT_EQ(Must(Token::FromText(text)).Text(), text);
  }
  for (const char* text : {"", "recmeter2:ab:2:7:3:40", "recmeter1:ab:2:7:3", "recmeter1:ab:2:x:3:40"}) {
    EXPECT_EQ(Token::FromText(text).status().code(), kInvalidArgument);
  }
  EXPECT_EQ(Token::FromOrigin("ab/2/3", 7).status().code(), kInvalidArgument);
}

}  // namespace
}  // namespace recmeter::client
