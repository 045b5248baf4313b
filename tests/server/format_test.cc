// Every release must open the data folder in format_v1/, which is never written again.

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

constexpr char kFixture[] = "tests/server/format_v1";

// Four rows of two tasks, by a formula that no library can change.
test::Rows FixtureRows(int step) {
  test::Rows rows{.tasks = {{}, {}}};
  for (int row = 4 * step; row < 4 * step + 4; ++row) {
    for (int task = 0; task < 2; ++task) {
      rows.tasks[task].predictions.push_back(static_cast<float>((row * 37 + task * 11) % 64) / 64);
      rows.tasks[task].labels.push_back(row == 6 ? 2.0F : static_cast<float>((row * 5 + task) % 3 == 0));
    }
    rows.tasks[0].weights.push_back(static_cast<float>(1 + row % 3));
    rows.keys.push_back(row % 2);
  }
  return rows;
}

test::Rows FixtureRows(std::initializer_list<int> steps) {
  test::Rows rows = FixtureRows(*steps.begin());
  for (const int step : std::span(steps).subspan(1)) rows = rows.Then(FixtureRows(step));
  return rows;
}

class FormatTest : public StorageTest {
 protected:
  FormatTest() { options_.files = &SystemFiles(); }

  // Between them, the steps use every dtype.
  static void SendStep(FakeWriter& writer, int step, std::optional<EvaluationTarget> evaluation = std::nullopt) {
    constexpr std::array kFloats = {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat64};
    constexpr std::array kIntegers = {Dtype::kUint8, Dtype::kInt32, Dtype::kInt64};
    const test::Rows rows = FixtureRows(step);
    const test::EncodedColumn predictions(kFloats[step % 4], rows.tasks[1].predictions);
    const test::EncodedColumn labels(kIntegers[step % 3], rows.tasks[1].labels);
    BatchPart part{writer.last().accepted_through + 1, step, false, std::move(evaluation), rows.View()};
    part.view.tasks[1] = {predictions.View(), labels.View()};
    ASSERT_TRUE(writer.Settle(std::move(part)));
  }

  Reading Finish(uint64_t attempt, const std::string& name) {
    Pending<Reading> pending;
    Find()->FinishEvaluation({{attempt, {name, 0}}, 0, 4, Clock::now()}, pending.reply());
    return pending.Get().value();
  }

  // What made the fixture.
  void WriteRun() {
    Restart();
    Pending<OpenedRun> opened;
    registry_->Open("run", {.tasks = {{"click"}, {"like", TaskKind::kLogit, {"auc", "ne"}}}, .window_rows = 10},
                    opened.reply());
    ASSERT_TRUE(opened.Get().ok());
    {
      FakeWriter first = Writer("first", RankOf(0, 1));
      SendStep(first, 0);
      ASSERT_TRUE(Reset().ok());
      for (int step = 1; step <= 10; ++step) {
        SendStep(first, step);
        if (step == 7 || step == 8) first.Report({.checkpoint_steps = {step}});
      }
      SendStep(first, 20, {{"sealed"}});
      Finish(1, "sealed");
    }
    {
      FakeWriter second = Writer("second", RankOf(0, 1));
      ASSERT_TRUE(Rewind({1, 8}).ok());
      SendStep(second, 11);
      SendStep(second, 21, {{"open"}});
      second.Settle({.sequence = 3, .view = {.rows = 5}});
      second.Report({.dropped = {.batches = 1, .rows = 6}});
    }
    ReadAfterQueue(*Find());
    Stop();
  }

  void ExpectRun() {
    Restart();
    EXPECT_EQ(Mismatches(FixtureRows({1, 2, 3, 4, 5, 6, 7, 8, 11})), "");
    const RunProgress now = Now();
    EXPECT_THAT(now.schema->config().tasks[1],
                FieldsAre("like", TaskKind::kLogit, ElementsAre("auc", "ne"), 0, std::nullopt));
    EXPECT_THAT(now.ranks,
                ElementsAre(FieldsAre(0, false, false, 12, 4, 6, 1, testing::_, false, false, 0, std::nullopt)));
    EXPECT_THAT(now.refused, FieldsAre(1, 5));
    EXPECT_THAT(now.checkpoints->kept, ElementsAre(Checkpoint{1, 7}, Checkpoint{1, 8}));
    EXPECT_THAT(Writer("second", RankOf(0, 1)).last().refusals,
                ElementsAre(FieldsAre(3, Fails(absl::StatusCode::kInvalidArgument, "keys"), 5)));
    for (const int attempt : {1, 2}) {
      const Snapshot result = Finish(attempt, attempt == 1 ? "sealed" : "open").snapshot;
      EXPECT_EQ(result.totals->rows, 4);
      EXPECT_EQ(test::Mismatches(result.progress().schema->plan(), FixtureRows(19 + attempt), *result.totals), "");
    }
    Writer("third", RankOf(0, 1));
    EXPECT_THAT(Rewind({1, 7}, 0, 32).value(), FieldsAre(28, 0, ElementsAre(), false));
    EXPECT_EQ(Mismatches(FixtureRows({1, 2, 3, 4, 5, 6, 7})), "");
  }
};

TEST_F(FormatTest, OpensVersion1) {
  std::filesystem::copy(kFixture, temporary_.path(), std::filesystem::copy_options::recursive);
  ExpectRun();
}

TEST_F(FormatTest, Version1SurvivesACrashAtEveryStepOfItsMigration) {
  std::filesystem::copy(kFixture, temporary_.path(), std::filesystem::copy_options::recursive);
  options_.files = &files_;
  options_.segment_bytes = 400;  // So that even these few rows are worth tidying.
  ASSERT_TRUE(files_.MakeFolder(temporary_.path() + "/runs").ok());
  for (const auto& file : std::filesystem::recursive_directory_iterator(temporary_.path() + "/runs")) {
    if (file.is_directory()) {
      ASSERT_TRUE(files_.MakeFolder(file.path()).ok());
      ASSERT_TRUE(files_.SyncFolder(file.path().parent_path()).ok());
    } else {
      std::ifstream in(file.path(), std::ios::binary);
      files_.Edit(file.path(), [&](std::string& bytes) { bytes.assign(std::istreambuf_iterator<char>(in), {}); });
    }
  }
  bool has_migrated = false;
  CrashAtEveryStepOfTidying([&] {
    has_migrated =
        std::ranges::any_of(files_.Contents(), [](const auto& file) { return file.first.ends_with(".rows"); });
    ExpectRun();
  });
  EXPECT_TRUE(has_migrated);
}

TEST_F(FormatTest, OpensWhatItWrites) {
  WriteRun();
  // For the fixture of a new format version.
  if (const char* copy = std::getenv("RECMETER_WRITE_FIXTURE")) {
    std::filesystem::copy(temporary_.path(), copy, std::filesystem::copy_options::recursive);
  }
  ExpectRun();
}

}  // namespace
}  // namespace recmeter::server
