// When the CPU engine's levels look at the whole window, which no result shows.

#include <gtest/gtest.h>

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "metrics/cpu/pair_levels.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"

namespace recmeter::test {
namespace {

// Levels over a stream of valid rows.
class Feeder {
 public:
  Feeder(int64_t window_rows, Rows rows)
      : plan_{{{.kind = TaskKind::kScore}}, window_rows},
        rows_(std::move(rows)),
        ring_{window_rows},
        keys_(window_rows),
        outcomes_(window_rows),
        scratch_(cpu::PairLevels::ScratchBytes(window_rows, 1)) {
    EXPECT_TRUE(cpu::GrowAll(std::array{cpu::Need{&memory_, cpu::PairLevels::MemoryBytes(window_rows)}}).ok());
  }

  void Append(int64_t count) {
    const TaskRows& task = rows_.tasks[0];
    for (const int64_t end = ring_.end_row + count; ring_.end_row < end; ++ring_.end_row) {
      const int64_t row = ring_.end_row;
      levels_.NoteLeaving(ring_, {keys_.data(), outcomes_.data()}, 1);
      keys_[ring_.SlotOf(row)] = RankKey(task.predictions[row]);
      outcomes_[ring_.SlotOf(row)] = {task.labels[row], task.weights[row]};
    }
  }

  // The levels see no weight in the rows of earlier reads, so a pass over the window gives a wrong result.
  std::optional<double> AucFromNewRows() {
    std::vector<Outcome> shown(outcomes_.size());
    ring_.ForEachRow(read_rows_, ring_.end_row, [&](int64_t /*row*/, int64_t slot) { shown[slot] = outcomes_[slot]; });
    return Read(shown);
  }

  std::optional<double> Auc() { return Read(outcomes_); }

  double OracleAuc() const { return oracle::Auc(OracleRows(plan_, rows_, 0, ring_.FirstRow(), ring_.end_row)).value(); }

 private:
  std::optional<double> Read(const std::vector<Outcome>& shown) {
    read_rows_ = ring_.end_row;
    Mass window{};
    for (const Outcome outcome : outcomes_) window = window + MassOf(outcome);
    const std::optional<PairSums> pairs = levels_.Update(ring_, {keys_.data(), shown.data()}, window, {scratch_, 1});
    return pairs.has_value() ? std::optional(AucOf(*pairs)) : std::nullopt;
  }

  Plan plan_;
  Rows rows_;
  cpu::Ring ring_;
  int64_t read_rows_ = 0;
  std::vector<uint32_t> keys_;
  std::vector<Outcome> outcomes_;
  std::vector<std::byte> scratch_;
  cpu::Pages memory_;
  cpu::PairLevels levels_{memory_};
};

Rows ScoreRows(StreamShape shape) {
  shape.weights = Weights::kModerate;
  return RandomRows({{{.kind = TaskKind::kScore}}}, shape);
}

TEST(PairLevelsTest, ReadsOnlyNewRowsWhileTheWindowTurnsOverSeveralTimes) {
  constexpr int64_t kWindowRows = 50'021;
  for (const Scores scores : {Scores::kSmooth, Scores::kBfloat16, Scores::kDrifting}) {
    SCOPED_TRACE(static_cast<int>(scores));
    Feeder feeder(kWindowRows, ScoreRows({.rows = 4 * kWindowRows, .scores = scores, .soft_label_share = 0.05}));
    feeder.Append(40'000);
    ASSERT_TRUE(feeder.Auc().has_value());
    for (int read = 1; read <= 125; ++read) {
      feeder.Append(std::array{1, 30, 300, 900, 5000}[read % 5]);
      const double auc = feeder.AucFromNewRows().value();
      if (read % 12 == 0) {
        ASSERT_NEAR(auc, feeder.OracleAuc(), kTolerance) << "read " << read;
      }
    }
  }
}

TEST(PairLevelsTest, DistinctScoresWithSoftLabelsDoNotFitButTiedOnesDo) {
  Feeder distinct(20'000, ScoreRows({.rows = 20'000, .soft_label_share = 1}));
  distinct.Append(20'000);
  EXPECT_EQ(distinct.Auc(), std::nullopt);
  Feeder tied(20'000, ScoreRows({.rows = 20'000, .scores = Scores::kBfloat16, .soft_label_share = 1}));
  tied.Append(20'000);
  EXPECT_NEAR(tied.Auc().value(), tied.OracleAuc(), kTolerance);
}

TEST(PairLevelsTest, LightRowsThatAHeavyTieSwallowedCountOnceItHasLeft) {
  // The heavy row is only 50 times the rest of its class, and takes 7e-12 of itself from the rows tied with it.
  const Rows heavy = OneTask({{2, 0, 1}, {1, 1, 0}, {1, 0.02F, 1}});
  const Rows rows = heavy.Then(OneTask({{2}, {1}, {0x1p-53F}}).Repeated(70'000));
  Feeder feeder(70'003, rows.Then(OneTask({{0}, {0}, {0}})));
  feeder.Append(70'003);
  ASSERT_TRUE(feeder.Auc().has_value());
  feeder.Append(1);
  EXPECT_NEAR(feeder.Auc().value(), feeder.OracleAuc(), kTolerance);
}

}  // namespace
}  // namespace recmeter::test
