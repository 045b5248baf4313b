// The store, and the recorder that keeps it true through failures.

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "gmock/gmock.h"
#include "server/history/recorder.h"
#include "tests/client/scratch_folder.h"

namespace recmeter::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Four rows of one rank, half of them positive.
Interval IntervalAt(int64_t step, double loss = 2) {
  RowSums sums{.cell = {.sums = {{2, 2, 2, loss}}, .rows = 4}};
  sums.census.Add(Standing::kCounts, 4);
  const Breakdown breakdown{sums, {{{.value = step % 2, .ranks = 1}, sums}}};
  return {Steps{step, step}, 4, {{breakdown, WorstStep{step, NeOf(sums).value_or(0)}}}};
}

HistoryPoint PointAt(int64_t sequence, uint64_t attempt, int64_t step, double loss = 2) {
  return {.sequence = static_cast<uint64_t>(sequence),
          .attempt = attempt,
          .step = step,
          .rows = 4 * sequence,
          .snapshot = "s",
          .interval = IntervalAt(step, loss)};
}

HistoryPoint PointAt(int64_t step) { return PointAt(step, 1, step); }

void Store(HistoryStore& store, std::vector<HistoryPoint> points, const std::string& run = "r") {
  ASSERT_EQ(store.Add(run, {}, std::move(points), {}), absl::OkStatus());
}

std::vector<HistoryPoint> PointsOf(HistoryStore& store, const std::string& run, const HistoryQuery& query,
                                   Sight sight) {
  std::vector<HistoryPoint> points;
  for (const PointRange& range : Pick(store.Headings(run).value(), query)) {
    points.push_back(store.Load(run, range, sight).value());
  }
  return points;
}

std::vector<int64_t> StepsOf(HistoryStore& store, const HistoryQuery& query = {}, const std::string& run = "r") {
  const std::vector<HistoryPoint> points = PointsOf(store, run, query, Sight::kNoSums);
  std::vector<int64_t> steps(points.size());
  std::ranges::transform(points, steps.begin(), [](const HistoryPoint& point) { return point.step.value_or(-1); });
  return steps;
}

Interval WholeRun(HistoryStore& store) { return PointsOf(store, "r", {.max_points = 1}, Sight::kParts).at(0).interval; }

// Until destruction no file can grow, as on a full disk.
class FullDisk {
 public:
  FullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{.rlim_cur = 0, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &none);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST(HistoryTest, ThinningLeavesRoundStepsAndLosesNoRowAndNoWorstStep) {
  HistoryStore store = HistoryStore::Open("", {.points = 8}).value();
  for (int64_t step = 1; step <= 234; ++step) {
    Store(store, {PointAt(step, 1, step, step == 77 ? 3 : 2)});
    ASSERT_LE(StepsOf(store).size(), 8);
  }
  EXPECT_THAT(StepsOf(store), ElementsAre(50, 100, 150, 200, 234));
  const Interval second = PointsOf(store, "r", {}, Sight::kParts)[1].interval;
  EXPECT_THAT(second.steps, testing::Optional(testing::FieldsAre(51, 100)));
  EXPECT_EQ(second.tasks[0].sums.all.cell.sums.term[kLoss], 101);
  EXPECT_EQ(second.tasks[0].sums.parts[1].sums.cell.sums.term[kLoss], 51);
  EXPECT_EQ(second.tasks[0].worst.value_or(WorstStep()).step, 77);
  EXPECT_EQ(WholeRun(store).rows, 4 * 234);
}

TEST(HistoryTest, LargePointsAreThinnedSooner) {
  std::vector<Heading> points;
  for (int64_t step = 1; step <= 200; ++step) points.push_back({.ordinal = step, .step = step, .bytes = 2 << 20});
  Grid grid;
  EXPECT_EQ(Thin(points, {}, /*has_widened=*/false, grid).size(), 20);
  EXPECT_EQ(SpacingOf(grid.step_level), 10);
}

TEST(HistoryTest, StepsThatKeepStartingAgainStayBounded) {
  HistoryStore store = HistoryStore::Open("", {.points = 6}).value();
  for (int64_t start = 1; start <= 50; ++start) Store(store, {PointAt(start, start, 1)});
  EXPECT_LE(StepsOf(store).size(), 6);
  EXPECT_EQ(WholeRun(store).rows, 4 * 50);
  EXPECT_EQ(store.GridOf("r").value().step_level, 0);
}

TEST(HistoryTest, LateRowsJoinTheIntervalOfTheirStep) {
  HistoryStore store = HistoryStore::Open("", {}).value();
  Store(store, {PointAt(1, 1, 2), PointAt(2, 1, 4), PointAt(3, 1, 6)});
  Store(store, {{.attempt = 1, .step = 3, .interval = IntervalAt(3)}});
  const std::vector<HistoryPoint> points = PointsOf(store, "r", {}, Sight::kTasks);
  ASSERT_EQ(points.size(), 3);
  EXPECT_EQ(points[1].step, 4);
  EXPECT_EQ(points[1].interval.rows, 8);
}

TEST(HistoryTest, PointsLeftOutOfAnAnswerPassTheirIntervalsOn) {
  HistoryStore store = HistoryStore::Open("", {}).value();
  for (int64_t step = 1; step <= 9; ++step) {
    HistoryPoint point = PointAt(step);
    point.detail = step % 3 == 0 ? Detail::kFull : Detail::kSums;
    Store(store, {point});
  }
  EXPECT_THAT(StepsOf(store, {.max_points = 3}), ElementsAre(1, 5, 9));
  EXPECT_THAT(StepsOf(store, {.max_points = 2, .after_ordinal = 1}), ElementsAre(5, 9));
  std::vector<int64_t> rows;
  const auto points = PointsOf(store, "r", {.min_step = 2, .least_detail = Detail::kFull}, Sight::kTasks);
  for (const HistoryPoint& point : points) rows.push_back(point.interval.rows);
  EXPECT_THAT(rows, ElementsAre(8, 12, 12));
}

TEST(HistoryTest, RewindSupersedesLaterStepsAndAttemptsOfItsOwnRun) {
  HistoryStore store = HistoryStore::Open("", {}).value();
  for (const char* run : {"r", "other"}) {
    Store(store, {PointAt(1, 1, 90), PointAt(3, 2, 5), PointAt(4, 2, 6), PointAt(5, 3, 2), PointAt(7, 3, 6)}, run);
  }
  ASSERT_TRUE(store.Supersede("r", 6, Checkpoint{.attempt = 2, .step = 5}).ok());
  EXPECT_THAT(StepsOf(store), ElementsAre(90, 5, 6));
  ASSERT_TRUE(store.KeepPast("r", 12).ok());
  EXPECT_THAT(StepsOf(store), ElementsAre(90, 5));
  ASSERT_TRUE(store.DeleteRun("r").ok());
  EXPECT_THAT(StepsOf(store), IsEmpty());
  EXPECT_EQ(StepsOf(store, {}, "other").size(), 5);
  EXPECT_THAT(store.RunIds().value(), ElementsAre("other"));
}

TEST(HistoryTest, KeepsTheWorstSpikesAndTheNewest) {
  HistoryStore store = HistoryStore::Open("", {}).value();
  for (int64_t step = 1; step <= 30; ++step) {
    const Spike spike{.steps = {step, step},
                      .during = IntervalAt(step, 40.0 - static_cast<double>(step)).tasks[0].sums,
                      .before = IntervalAt(step).tasks[0].sums};
    ASSERT_TRUE(store.Add("r", {}, {}, {{SeenSpike{spike}}}).ok());
  }
  const std::vector<Spike> spikes = store.Spikes("r", Sight::kParts).value();
  ASSERT_EQ(spikes.size(), 20);
  EXPECT_EQ(spikes[15].steps.first, 16);
  EXPECT_EQ(spikes[16].steps.first, 27);
  EXPECT_EQ(spikes[0].during.parts.at(0).sums.cell.sums.term[kLoss], 39);
}

Change AdditionAt(int64_t step) {
  RunProgress progress{.sequence = static_cast<uint64_t>(step), .rows = 4 * step};
  const Snapshot snapshot{std::make_shared<Revision>(std::move(progress)), std::make_shared<Totals>()};
  return Additions{.drafts = {{.place = {1, step}, .interval = IntervalAt(step), .snapshot = snapshot}}};
}

TEST(HistoryTest, FullDiskServesNoSupersededPointAndCatchesUp) {
  const client::ScratchFolder folder;
  Recorder recorder(folder.Path("h"), {}, [](const Snapshot&, Detail) { return "s"; });
  recorder.Apply("r", {AdditionAt(1)});
  std::optional<FullDisk> full(std::in_place);
  recorder.Apply("r", {AdditionAt(2), AdditionAt(3)});
  EXPECT_THAT(StepsOf(*recorder.StoreFor("r").value()), ElementsAre(1));
  recorder.Apply("r", {Supersede{4, Checkpoint{.attempt = 1, .step = 0}}});
  EXPECT_FALSE(recorder.StoreFor("r").ok());
  full.reset();
  recorder.Apply("r", {AdditionAt(5)});
  EXPECT_THAT(StepsOf(*recorder.StoreFor("r").value()), ElementsAre(5));
}

TEST(HistoryTest, RefusesTheFileOfANewerRelease) {
  const client::ScratchFolder folder;
  ASSERT_TRUE(Database::Open(folder.Path("h"), {}).value().Execute("PRAGMA user_version = 3").ok());
  EXPECT_THAT(HistoryStore::Open(folder.Path("h"), {}).status().ToString(), HasSubstr("has version 3"));
}

// Never regenerate the fixture: it stands for users' files.
TEST(HistoryTest, MigratesTheFileOfVersion1WholeAndOnlyWhole) {
  const client::ScratchFolder folder;
  std::filesystem::copy_file("tests/history/version1.sqlite", folder.Path("h"));
  std::vector<std::string> snapshots;
  const auto note = [&](const Database::Row& row) { snapshots.push_back(row.Bytes(0)); };
  ASSERT_TRUE(
      Database::Open(folder.Path("h"), {})->Execute("SELECT snapshot FROM points ORDER BY ordinal", {}, note).ok());
  {
    const FullDisk full;
    EXPECT_FALSE(HistoryStore::Open(folder.Path("h"), {}).ok());
  }

  HistoryStore store = HistoryStore::Open(folder.Path("h"), {}).value();
  const std::string run = store.RunIds().value().at(0);
  // How much of the lifetime the old points cover is not known, so the rest has no interval.
  ASSERT_TRUE(store.AddRemainder(run, PointAt(8)).ok());
  Store(store, {PointAt(9)}, run);
  const auto point = [](int64_t step, const std::string& snapshot, int64_t interval_rows) {
    return testing::FieldsAre(testing::Gt(0), 1, step, 4 * step, testing::_, snapshot, Detail::kFull,
                              testing::Field(&Interval::rows, interval_rows));
  };
  ASSERT_EQ(snapshots.size(), 2);
  EXPECT_THAT(PointsOf(store, run, {}, Sight::kParts),
              ElementsAre(point(1, snapshots[0], 0), point(2, snapshots[1], 0), point(8, "s", 0), point(9, "s", 4)));
}

}  // namespace
}  // namespace recmeter::server
