// A daemon with a data folder, on each real engine.

#include "metrics/cpu/budget.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"
#include "tests/server/service_fixture.h"
#include "tests/server/temporary_folder.h"

namespace recmeter::server {
namespace {

constexpr char kConfig[] = "tasks { name: 'click' } window_rows: 1000 on_invalid: ON_INVALID_IGNORE";

constexpr int64_t kBatchRows = 300;
constexpr int64_t kWindowRows = 1000;

class StoredServiceTest : public ServiceTest {
 protected:
  void SetUp() override {
    storage_ = {.data_dir = folder_.path(), .segment_bytes = 10'000};
    ServiceTest::SetUp();
  }

  ~StoredServiceTest() override { daemon_.reset(); }

  // Step N is the Nth batch of `rows_`.
  void Send(RawStream& stream, int first_step, int last_step, const std::string& fields = "") {
    for (int step = first_step; step <= last_step; ++step) {
      stream.Write(BatchOf(rows_.View((step - 1) * kBatchRows, step * kBatchRows),
                           absl::StrCat("sequence: ", ++sequence_, " step: ", step, " ", fields)));
    }
  }

  void SendAndClose(const std::string& writer, int first_step, int last_step, const std::string& fields = "") {
    RawStream stream = Rank(0, 1, writer);
    EXPECT_TRUE(stream.joined().stored());
    Send(stream, first_step, last_step, fields);
    ASSERT_TRUE(stream.Close().ok());
    EXPECT_EQ(stream.last_acknowledgement().durable_through(), sequence_);
  }

  void ExpectSteps(const v1::Snapshot& snapshot, int steps, int64_t window_rows = kWindowRows) {
    const int64_t end = steps * kBatchRows;
    ASSERT_EQ(snapshot.rows(), end);
    const oracle::Rows window = test::OracleRows(plan_, rows_, 0, std::max<int64_t>(end - window_rows, 0), end);
    const oracle::Rows lifetime = test::OracleRows(plan_, rows_, 0, 0, end);
    const auto expect = [&](const char* metric, std::optional<double> wanted) {
      EXPECT_NEAR(ValueOf(snapshot, metric).value(), wanted.value(), test::kTolerance) << metric;
    };
    expect("window.auc", oracle::Auc(window));
    expect("window.ne", oracle::AdditiveMetrics(window)["ne"]);
    expect("window.grouped_auc", oracle::GroupedMetrics(window)["grouped_auc"]);
    expect("lifetime.auc", oracle::Auc(lifetime));  // Exact, since the scores are bfloat16.
    expect("lifetime.ne", oracle::AdditiveMetrics(lifetime)["ne"]);
  }

  TemporaryFolder folder_;
  const Plan plan_{.tasks = {{}}};
  const test::Rows rows_ = test::RandomRows(plan_, {.rows = 60 * kBatchRows,
                                                    .scores = test::Scores::kBfloat16,
                                                    .weights = test::Weights::kModerate,
                                                    .ignored_share = 0.05,
                                                    .groups = 20});
  uint64_t sequence_ = 0;
};

TEST_P(StoredServiceTest, RunMovesToTheCpuEngineAndBack) {
  const std::string run_id = Open(kConfig).run_id();
  int steps = 0;
  for (const std::string& next : {std::string("cpu"), GetParam(), GetParam()}) {
    SendAndClose("job", steps + 1, steps + 20);
    steps += 20;
    Start(1, next);
    const v1::Snapshot snapshot = Get();
    EXPECT_EQ(snapshot.backend(), next);
    EXPECT_EQ(snapshot.run_id(), run_id);
    ExpectSteps(snapshot, steps);
  }
}

TEST_P(StoredServiceTest, EvaluationGoesOnAfterARestartAndItsResultStays) {
  Open(kConfig);
  SendAndClose("job", 1, 5, "evaluation { name: 'valid' }");
  Start(1);
  SendAndClose("job", 6, 8, "evaluation { name: 'valid' }");
  ExpectSteps(Call(&Stub::FinishEvaluation, "run: 'r' evaluation { attempt: 1 name: 'valid' }").response.snapshot(), 8,
              8 * kBatchRows);
  Start(1, "cpu");
  ExpectSteps(Call(&Stub::GetEvaluation, "run: 'r'").response.snapshot(), 8, 8 * kBatchRows);
}

TEST_P(StoredServiceTest, ResumedJobEqualsAnUninterruptedOne) {
  const std::string run_id = Open(kConfig).run_id();
  {
    RawStream first = Rank(0, 1, "first");
    Send(first, 1, 20);
    first.Write(Parse<v1::StreamBatchesRequest>("progress { checkpoint_steps: 20 }"));
    Send(first, 21, 45);
    ASSERT_TRUE(first.Close().ok());
  }
  ExpectSteps(Get(), 45);
  ASSERT_EQ(Describe().checkpoints_size(), 1);
  for (const int attempt : {2, 3}) {
    const std::string writer = absl::StrCat("attempt", attempt);
    Rank(0, 1, writer);
    const auto rewound = Call(&Stub::RewindRun, absl::StrCat("run: 'r' run_id: '", run_id, "' attempt: ", attempt,
                                                             " checkpoint { attempt: 1 step: 20 }"));
    EXPECT_EQ(rewound.response.rows(), 20 * kBatchRows) << rewound.status.error_message();
    ExpectSteps(Get("max_age { seconds: 1000 }"), 20);
    SendAndClose(writer, 21, 22);
    ExpectSteps(Get(), 22);
    Start(1);
  }
}

TEST_P(StoredServiceTest, IdleRunMakesRoomForAnotherAndReturns) {
  const std::string config =
      " config { tasks { name: 'click' } grouping_keys: true window_rows: 1000 on_invalid: ON_INVALID_IGNORE }";
  // On a device, the least limit to a factor of 2 that holds one such run has no room for two.
  for (int64_t bytes = 1 << 20;; bytes *= 2) {
    ASSERT_LT(bytes, int64_t{1} << 33);
    limits_.device_memory_bytes = bytes;
    Start(1);
    if (Call(&Stub::OpenRun, "run: 'r'" + config).status.ok()) break;
  }
  SendAndClose("job", 1, 10);
  if (GetParam() == "cpu") limits_.host_memory_bytes = cpu::PromisedBytes() + (64 << 10);
  storage_.idle = std::chrono::milliseconds(50);
  Start(1);
  ExpectSteps(Get(), 10);
  Eventually([&] { return Call(&Stub::OpenRun, "run: 'other'" + config).status.ok(); });
  ExpectSteps(Get(), 10);
  ASSERT_TRUE(Call(&Stub::DeleteRun, "run: 'other'").status.ok());
  limits_.host_memory_bytes = 0;
  if (GetParam() == "cpu") Start(1);  // Further rows touch more of the histogram.
  SendAndClose("job", 11, 12);
  ExpectSteps(Get(), 12);
}

INSTANTIATE_TEST_SUITE_P(Engines, StoredServiceTest, testing::Values("cpu", "gpu"), ParameterName);

}  // namespace
}  // namespace recmeter::server
