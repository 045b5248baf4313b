#include "gpu/level_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "metrics/precision.h"

namespace recmeter::gpu {
namespace {

std::vector<Extent> EarlierOf(const ReplayHeader& header) {
  return {header.earlier, header.earlier + header.earlier_count};
}

struct Replay {
  ReplayHeader header;
  std::optional<LevelMerge> merge;
};

// The replays from a full base up to the next rebuild.
std::vector<Replay> DeltasUntilRebuild(uint32_t window_rows, const std::function<uint32_t()>& batch_rows) {
  LevelTable table(window_rows);
  table.Rebuild(window_rows);
  std::vector<Replay> replays;
  while (table.TryAddDelta(batch_rows())) table.Describe(replays.emplace_back(Replay{.merge = table.merge()}).header);
  return replays;
}

std::vector<Replay> DeltasUntilRebuild(uint32_t window_rows, uint32_t batch_rows) {
  return DeltasUntilRebuild(window_rows, [&] { return batch_rows; });
}

// Adds a level to `levels`, of which it must overlap none.
void ExpectRoom(Extent level, uint32_t capacity, std::vector<Extent>& levels) {
  if (level.entries > 0) levels.push_back(level);
  std::ranges::sort(levels, {}, &Extent::begin);
  for (size_t i = 0; i < levels.size(); ++i) {
    ASSERT_LE(levels[i].begin + levels[i].Nodes(), i + 1 < levels.size() ? levels[i + 1].begin : capacity);
  }
}

// The replay must search what `levels` holds, and write nowhere that it reads. Then `levels` is what it leaves.
void ExpectSound(const Replay& replay, uint32_t capacity, std::vector<Extent>& levels) {
  if (replay.merge.has_value()) {
    ASSERT_NO_FATAL_FAILURE(ExpectRoom(replay.merge->target, capacity, levels));
    uint32_t entries = 0;
    for (const Extent& source : replay.merge->sources) {
      ASSERT_EQ(std::erase(levels, source), 1);
      entries += source.entries;
    }
    ASSERT_EQ(replay.merge->target.entries, entries);
  }
  ASSERT_LE(replay.header.earlier_count, kMaxLevels);
  ASSERT_TRUE(std::ranges::is_permutation(EarlierOf(replay.header), levels));
  ExpectRoom(replay.header.level, capacity, levels);
}

TEST(LevelTableTest, DeltasFollowTheBase) {
  LevelTable table(1000);
  table.Rebuild(700);
  ASSERT_TRUE(table.TryAddDelta(10));
  ASSERT_TRUE(table.TryAddDelta(5));
  ReplayHeader header{};
  table.Describe(header);
  EXPECT_EQ(header.level, Extent(81, 10));
  EXPECT_EQ(EarlierOf(header), std::vector<Extent>({{0, 700}, {78, 20}}));
  EXPECT_FALSE(table.merge().has_value());
}

TEST(LevelTableTest, ARebuildForgetsTheLevelsAndAPlannedMerge) {
  LevelTable table(1000);
  table.Rebuild(1000);
  ReplayHeader header{};
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(table.TryAddDelta(5));
  ASSERT_EQ(table.merge().value().target.entries, 40);
  table.Rebuild(900);
  table.Describe(header);
  EXPECT_EQ(header.level, Extent(0, 900));
  EXPECT_EQ(header.earlier_count, 0);
  EXPECT_FALSE(table.merge().has_value());
}

TEST(LevelTableTest, RebuildsWhenTheDeltasFillTheirMemory) {
  EXPECT_EQ(DeltasUntilRebuild(1000, 100).size(), 3);
  // Merging moves the levels about, but leaves no gap that such a delta cannot use.
  EXPECT_EQ(DeltasUntilRebuild(10'000'000, 65'536).size(), 6'250'000 / 131'072);
  EXPECT_EQ(DeltasUntilRebuild(1'000'000'000, 400'000).size(), 625'000'000 / 800'000);
}

TEST(LevelTableTest, RebuildsWhenTheHeaderIsFull) {
  // Six deltas of each size, in room for under eight, leave no room to merge, and as much room for the next size.
  constexpr uint32_t kWindowRows = 1'000'000'000;
  constexpr uint32_t kFirstNodes = 1U << 23;
  const auto entries_of = [](uint32_t nodes) { return nodes * kNodeEntries - 1; };
  LevelTable table(kWindowRows);
  table.Rebuild(entries_of(LevelTable::CapacityNodes(kWindowRows) - 8 * kFirstNodes + 1));
  uint32_t deltas = 0;
  while (deltas <= kMaxLevels && table.TryAddDelta(entries_of(kFirstNodes >> (deltas / 6 * 2)) / 2)) ++deltas;
  EXPECT_EQ(deltas, kMaxLevels);
}

TEST(LevelTableTest, RebuildsBeforeRoundingAddsUp) {
  EXPECT_EQ(DeltasUntilRebuild(10'000'000, 1).size(), LevelTable::kMaxDeltas);
}

TEST(LevelTableTest, RebuildsForABatchThatIsMuchOfTheWindow) { EXPECT_TRUE(DeltasUntilRebuild(1000, 500).empty()); }

TEST(LevelTableTest, MergingKeepsTheLevelsFew) {
  const std::vector<Replay> replays = DeltasUntilRebuild(100'000'000, 65'536);
  ASSERT_GT(replays.size(), 400);
  size_t searched = 0;
  for (const Replay& replay : replays) searched += replay.header.earlier_count;
  EXPECT_LT(searched, 16 * replays.size());  // Without merging, the mean would be half the number of deltas.
}

TEST(LevelTableTest, NoLevelIsLostOrOverwrittenWhateverTheBatches) {
  std::mt19937 random(1);
  int merges = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const uint32_t window_rows = 1 + random() % (1U << (trial % 24 + 1));
    const uint32_t most_bits = 1 + random() % 18;
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    std::vector<Extent> levels = {{0, window_rows}};
    for (const Replay& replay :
         DeltasUntilRebuild(window_rows, [&] { return random() % (2U << random() % most_bits); })) {
      ASSERT_NO_FATAL_FAILURE(ExpectSound(replay, LevelTable::CapacityNodes(window_rows), levels));
      merges += replay.merge.has_value() ? 1 : 0;
    }
  }
  EXPECT_GT(merges, 1000);
}

TEST(LostPrecisionTest, NeedsBothClassesAndHeavyRowsThatLeft) {
  EXPECT_FALSE(LostPrecision({4, 6}, {2, 3, 4}));
  EXPECT_TRUE(LostPrecision({4, 1e20}, {2, 3, 4}));
  EXPECT_FALSE(LostPrecision({4, 1e20}, {0, 3, 4}));
}

}  // namespace
}  // namespace recmeter::gpu
