// A writer whose run is spread over two daemons.

#include "recmeter/client.h"
#include "tests/client/built_daemon.h"
#include "tests/client/scratch_folder.h"

namespace recmeter::client {
namespace {

class SpreadTest : public ::testing::Test {
 protected:
  std::unique_ptr<PrivateDaemon> Start(const std::string& name) const {
    return StartBuiltDaemon("unix:" + folder_.Path(name), {"--data-dir", folder_.Path(name + "-data")});
  }

  Writer Join() const {
    const v1::RunInfo run = Must(client_.OpenRun("r", ConfigOf({"a", "b", "c"})));
    return Must(client_.OpenWriter(run, {.membership = Membership()}));
  }

  // Task c has the labels the wrong way round.
  static Batch ThreeTasks() {
    static constexpr std::array<float, 4> kFlipped = {0, 1, 0, 1};
    return {.predictions = Columns(3, Column(kPredictions)),
            .labels = {Column(kLabels), Column(kLabels), Column(kFlipped)}};
  }

  static std::vector<double> Aucs(const v1::Snapshot& snapshot) {
    std::vector<double> aucs;
    for (const v1::TaskSnapshot& task : snapshot.tasks()) {
      const auto auc = std::ranges::find(task.window(), "auc", &v1::MetricValue::name);
      aucs.push_back(auc == task.window().end() ? -1 : auc->value());
    }
    return aucs;
  }

  ScratchFolder folder_;
  std::unique_ptr<PrivateDaemon> first_ = Start("first");
  std::unique_ptr<PrivateDaemon> second_ = Start("second");
  Client client_ = Must(Client::Create({.address = first_->address() + "," + second_->address()}));
};

TEST_F(SpreadTest, WritesEvaluatesAndResumes) {
  std::string token;
  {
    Writer writer = Join();
    Batch uneven = ThreeTasks();
    uneven.labels.back().rows = 3;
    EXPECT_THAT(writer.Write(uneven), Fails(absl::StatusCode::kInvalidArgument, "task \"c\""));
    ASSERT_EQ(writer.Write(ThreeTasks()), kOkStatus);
    token = Must(writer.Checkpoint());
    ASSERT_EQ(writer.Write(ThreeTasks()), kOkStatus);
    Evaluation evaluation = Must(writer.BeginEvaluation("valid"));
    ASSERT_EQ(evaluation.Write(ThreeTasks()), kOkStatus);
    EXPECT_THAT(Aucs(Must(evaluation.Finish())), ::testing::ElementsAre(kAuc, kAuc, 1 - kAuc));
    ASSERT_EQ(writer.Close(), kOkStatus);
    EXPECT_EQ(writer.counts().accepted_rows, 12);
  }
  Writer writer = Join();
  EXPECT_THAT(writer.Resume(token.substr(0, token.find(','))).status(),
              Fails(absl::StatusCode::kFailedPrecondition, "on 1 daemon, and this one is on 2"));
  EXPECT_EQ(Must(writer.Resume(token)).rows, 4);
  const v1::Snapshot snapshot = Must(client_.GetSnapshot("r", {.run_id = writer.run_id()}));
  EXPECT_THAT(Aucs(snapshot), ::testing::ElementsAre(kAuc, kAuc, 1 - kAuc));
  EXPECT_EQ(snapshot.rows(), 4);
  EXPECT_FALSE(snapshot.incomplete());
  ASSERT_EQ(writer.Close(), kOkStatus);

  first_.reset();
  const v1::Snapshot partial = Must(client_.GetSnapshot("r"));
  EXPECT_THAT(Aucs(partial), ::testing::ElementsAre(-1, -1, 1 - kAuc));
  EXPECT_TRUE(partial.incomplete());
}

}  // namespace
}  // namespace recmeter::client
