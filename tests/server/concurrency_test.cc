// Many writers and readers at once, judged by the oracle.

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"
#include "tests/server/service_fixture.h"

namespace recmeter::server {
namespace {

constexpr uint64_t kSeed = 7;

class ConcurrencyTest : public ServiceTest {};

// Compares each value that the snapshot holds with the oracle's for the rows that it says it covers.
void ExpectOracleValues(const v1::Snapshot& snapshot, const Plan& plan, const test::Rows& stream) {
  SCOPED_TRACE(absl::StrCat("seed ", kSeed, ", snapshot of ", snapshot.rows(), " rows"));
  ASSERT_EQ(snapshot.window_rows(), std::min(snapshot.rows(), plan.window_rows));
  ASSERT_EQ(snapshot.tasks_size(), std::ssize(plan.tasks));
  for (int task = 0; task < snapshot.tasks_size(); ++task) {
    ASSERT_TRUE(ValueOf(snapshot, "window.auc", task) && ValueOf(snapshot, "lifetime.ne", task));
    for (const std::string scope : {"window.", "lifetime."}) {
      const int64_t begin = scope == "window." ? snapshot.rows() - snapshot.window_rows() : 0;
      const oracle::Rows rows = test::OracleRows(plan, stream, task, begin, snapshot.rows());
      oracle::Values expected = oracle::AdditiveMetrics(rows);
      if (ValueOf(snapshot, scope + "auc", task)) expected["auc"] = oracle::Auc(rows);
      if (ValueOf(snapshot, scope + "groups", task)) expected.merge(oracle::GroupedMetrics(rows));
      for (const auto& [name, value] : expected) {
        const std::optional<double> found = ValueOf(snapshot, scope + name, task);
        if (!found) continue;
        const double bound =
            name == "auc" && value ? ValueOf(snapshot, scope + "auc_error_bound", task).value_or(0) : 0;
        const double tolerance = test::kTolerance * std::max(1.0, value.value_or(0)) + bound;
        EXPECT_THAT(*found, testing::NanSensitiveDoubleNear(value.value_or(NAN), tolerance)) << scope << name;
      }
    }
  }
}

TEST_P(ConcurrencyTest, EverySnapshotEqualsTheOracleForTheRowsThatItCovers) {
  constexpr int kBursts = 25;
  constexpr int kBatchesPerBurst = 12;
  const Plan plan{.tasks = {{.grouped_auc = true}, {.kind = TaskKind::kLogit, .grouped_auc = true}},
                  .window_rows = 5000};
  std::mt19937 random(kSeed);
  std::vector<int64_t> borders = {0};
  while (borders.size() <= size_t{kBursts} * kBatchesPerBurst) {
    borders.push_back(borders.back() + std::uniform_int_distribution(1, 300)(random));
  }
  const test::Rows stream = test::RandomRows(
      plan,
      {.rows = borders.back(), .seed = kSeed, .weights = test::Weights::kModerate, .ignored_share = .02, .groups = 99});
  Open("tasks { name: 'a' } tasks { name: 'b' kind: TASK_KIND_LOGIT } window_rows: 5000 on_invalid: ON_INVALID_IGNORE");
  RawStream writer = Rank(0, 1);

  std::mutex mu;
  std::map<std::string, v1::Snapshot> seen;  // One of each distinct answer.
  std::atomic<int64_t> most_rows_seen = 0;
  const auto keep = [&](const v1::Snapshot& snapshot) {
    std::string key = absl::StrCat(snapshot.rows(), " ", snapshot.ranks(0).step(), " ", snapshot.ranks(0).rows());
    for (const v1::TaskSnapshot& task : snapshot.tasks()) key += task.SerializeAsString();
    const std::lock_guard lock(mu);
    seen.emplace(key, snapshot);
    most_rows_seen = std::max(most_rows_seen.load(), snapshot.rows());
  };
  const auto poll = [&](const std::string& fields, bool fresh) {
    for (int64_t rows = 0; rows < borders.back() && !HasFailure();) {
      const int64_t accepted = fresh ? Describe().rows() : 0;
      const v1::Snapshot snapshot = Get(fields);
      EXPECT_GE(snapshot.rows(), std::max(rows, accepted));
      rows = snapshot.rows();
      keep(snapshot);
    }
  };
  const auto watch = [&](const std::string& fields) {
    const auto context = NewContext();
    const auto reader =
        stub_->WatchSnapshots(context.get(), Parse<v1::WatchSnapshotsRequest>("run: 'r' interval {} " + fields));
    v1::WatchSnapshotsResponse response;
    while (response.snapshot().rows() < borders.back() && reader->Read(&response)) keep(response.snapshot());
    EXPECT_EQ(response.snapshot().rows(), borders.back());
    context->TryCancel();
    reader->Finish();
  };
  {
    const std::string streaming = "metrics: ['window.auc', 'ne', 'calibration'] ";
    const std::string cached = "max_age { nanos: 30000000 }";
    const std::array readers = {std::jthread(poll, "", true),      std::jthread(poll, streaming, true),
                                std::jthread(poll, cached, false), std::jthread(poll, streaming + cached, false),
                                std::jthread(watch, ""),           std::jthread(watch, streaming)};
    for (size_t batch = 1; batch < borders.size();) {
      for (int i = 0; i < kBatchesPerBurst; ++i, ++batch) {
        writer.Write(BatchOf(stream.View(borders[batch - 1], borders[batch]), absl::StrCat("sequence: ", batch)));
      }
      // So that the readers cannot be outrun, however the threads are scheduled.
      Eventually([&] { return most_rows_seen > borders[batch - 1 - kBatchesPerBurst]; });
    }
  }
  EXPECT_GE(seen.size(), kBursts);
  for (const auto& [key, snapshot] : seen) {
    EXPECT_EQ(snapshot.rows(), borders.at(snapshot.ranks(0).step()));
    EXPECT_EQ(snapshot.rows(), snapshot.ranks(0).rows());
    ExpectOracleValues(snapshot, plan, stream);
  }
}

TEST_P(ConcurrencyTest, ManyRunsAndRanksAtOnceOnOneAndThreeRuntimes) {
  constexpr int kRuns = 6;
  constexpr int kRanks = 4;
  constexpr int kSteps = 20;
  constexpr int64_t kBatchRows = 100;
  const Plan plan{.tasks = {{.grouped_auc = true}}, .window_rows = kBatchRows * kSteps * kRanks};
  const auto play_rank = [&](int run, int rank) {
    const test::Rows rows = test::RandomRows(plan, {.rows = plan.window_rows, .seed = kSeed + run, .groups = 50});
    const std::string name = absl::StrCat("run: '", run, "' ");
    const std::string config = absl::StrCat("config { tasks { name: 'a' } window_rows: ", plan.window_rows, " }");
    ASSERT_TRUE(Call(&Stub::OpenRun, name + config).status.ok());
    RawStream writer(
        *stub_, absl::StrCat(name, "writer_id: '", rank, "' membership { rank: ", rank, " world_size: ", kRanks, " }"));
    for (int step = 0; step < kSteps; ++step) {
      const int64_t begin = (step * kRanks + rank) * kBatchRows;
      writer.Write(BatchOf(rows.View(begin, begin + kBatchRows), absl::StrCat("sequence: ", step + 1)));
    }
    const auto answer =
        Call(&Stub::GetSnapshot, absl::StrCat(name, "wait { step: ", kSteps, " timeout { seconds: 99 } }"));
    ASSERT_EQ(answer.response.snapshot().rows(), plan.window_rows);
    ExpectOracleValues(answer.response.snapshot(), plan, rows);
  };
  for (const int num_runtimes : {1, 3}) {
    ASSERT_NO_FATAL_FAILURE(Start(num_runtimes));
    std::vector<std::jthread> ranks(size_t{kRuns} * kRanks);
    for (int i = 0; i < kRuns * kRanks; ++i) ranks[i] = std::jthread(play_rank, i / kRanks, i % kRanks);
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, ConcurrencyTest, testing::Values("cpu", "gpu", "lagging"), ParameterName);

}  // namespace
}  // namespace recmeter::server
