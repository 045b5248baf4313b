#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "metrics/cpu/merge.h"
#include "metrics/cpu/pair_scan.h"

namespace recmeter::cpu {
namespace {

// The keys are `least`, `least + step` and so on, `count` of them.
struct Keys {
  uint32_t least;
  uint32_t count;
  uint32_t step = 1;
};

struct Rows {
  uint32_t count;
  Keys keys;
};

// From the oldest rows to the newest.
struct Stream {
  Rows leaving;
  Rows staying;
  Rows entering;
};

void ExpectMerged(const Stream& stream, int threads) {
  std::mt19937 random(1);
  // The low bits of the row numbers wrap on the way.
  int64_t end_row = (int64_t{1} << 32) - 1000;
  const auto draw = [&](const Rows& rows, std::vector<RankedRow>& out) {
    for (uint32_t i = 0; i < rows.count; ++i) {
      const auto key = static_cast<uint32_t>(rows.keys.least + random() % rows.keys.count * rows.keys.step);
      const Outcome outcome = {static_cast<float>(random() % 4) / 3, static_cast<float>(1 + random() % 100) / 7};
      out.push_back({key, static_cast<uint32_t>(end_row++), outcome});
    }
  };
  std::vector<RankedRow> old;
  std::vector<RankedRow> entering;
  draw(stream.leaving, old);
  draw(stream.staying, old);
  draw(stream.entering, entering);
  std::vector<RankedRow> want(old.begin() + stream.leaving.count, old.end());
  std::ranges::copy(entering, std::back_inserter(want));
  for (auto* rows : {&old, &entering, &want}) std::ranges::stable_sort(*rows, {}, &RankedRow::rank_key);

  const size_t old_rows = old.size();
  old.resize(std::max(old_rows, want.size()));
  std::vector<RankedRow> spare(MergeSpareRows(std::ssize(old), threads));
  const Merged merged =
      Merge({std::ssize(want), end_row}, std::span(old).first(old_rows), entering, spare.data(), threads);
  old.resize(merged.rows);
  EXPECT_TRUE(std::ranges::equal(old, want, {}, &RankedRow::row, &RankedRow::row));
  const PairSums pairs = SumPairs(want, 1);
  EXPECT_EQ((std::array{merged.pairs.positive, merged.pairs.negative, merged.pairs.ordered}),
            (std::array{pairs.positive, pairs.negative, pairs.ordered}));
}

TEST(MergeTest, GivesWhatSortingAfreshWouldHoweverFarRowsMove) {
  constexpr Keys kLow = {0, 1000};
  constexpr Keys kWide = {1000, 1'000'000};
  constexpr Keys kHigh = {kIgnoredKey - 1000, 1000};
  constexpr Keys kOne = {5000, 1};
  const std::map<std::string, Stream> streams = {
      {"steady", {{20'000, kWide}, {270'001, kWide}, {20'000, kWide}}},
      {"rising", {{90'000, kLow}, {200'000, kWide}, {90'000, kHigh}}},
      {"falling", {{90'000, kHigh}, {200'000, kWide}, {90'000, kLow}}},
      {"to and fro", {{90'000, {200'000, 3, 300'000}}, {200'000, kWide}, {90'000, {1000, 4, 333'000}}}},
      {"all tied", {{50'000, kOne}, {250'000, kOne}, {40'000, kOne}}},
      {"growing to whole pieces", {{0, kLow}, {1 << 18, kLow}, {1 << 16, kLow}}},
      {"none enter", {{100'000, kWide}, {200'000, kWide}, {0, kWide}}},
      {"none stay", {{1000, kWide}, {0, kWide}, {300'000, kWide}}},
      {"none are left", {{1000, kWide}, {0, kWide}, {0, kWide}}},
      {"one of each", {{1, kHigh}, {1, kWide}, {1, kLow}}},
  };
  for (const auto& [name, stream] : streams) {
    for (const int threads : {1, 4}) {
      SCOPED_TRACE(name + ", threads: " + std::to_string(threads));
      ExpectMerged(stream, threads);
    }
  }
}

}  // namespace
}  // namespace recmeter::cpu
