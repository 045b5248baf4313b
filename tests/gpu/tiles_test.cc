// The host's part of staging, which needs no device.

#include "gpu/tiles.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

#include "gpu/kernels/unpack.h"
#include "tests/engine/random_rows.h"

namespace recmeter::gpu {
namespace {

TEST(TeamTest, DoesEveryItemOfEveryJobOnce) {
  Team team(3);
  std::vector<int> done;
  for (uint32_t job = 0; job < 20'000; ++job) {
    done.assign(job % 19, 0);
    team.WaitForEach(done.size(), [&](uint32_t i) { ++done[i]; });
    ASSERT_EQ(std::ranges::count(done, 1), std::ssize(done)) << "job " << job;
  }
}

TEST(TeamTest, HelpersWorkBesideTheCaller) {
  Team team(2);
  std::atomic<int> begun = 0;
  std::vector<std::thread::id> workers(3);
  team.WaitForEach(3, [&](uint32_t i) {
    workers[i] = std::this_thread::get_id();
    for (++begun; begun < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(std::ranges::count(workers, std::this_thread::get_id()), 1);
}

TEST(TilesTest, RowsLandInTheirPlacesAndNowhereElse) {
  constexpr uint32_t kTileBytes = 2 * kTaskTileBytes + kKeyTileBytes;
  constexpr int64_t kFirstRow = 5;
  const Plan plan = {.tasks = {TaskPlan{}, TaskPlan{}}, .keeps_keys = true};
  const test::Rows source = test::RandomRows(plan, {.rows = 40'000, .weights = test::Weights::kModerate, .groups = 99});
  Team team(3);
  for (const uint32_t place : {0U, 1U, 1023U, 3000U}) {
    for (const uint32_t rows : {0U, 1U, 1024U, 3073U, 39'995U}) {
      std::vector<std::byte> expected(size_t{43} * kTileBytes);
      std::vector<std::byte> found = expected;
      for (uint32_t i = 0; i < rows; ++i) {
        std::byte* column = &expected[size_t{(place + i) / kTileRows} * kTileBytes];
        const auto put = [&](const auto& values) {
          constexpr size_t kBytes = sizeof(values[0]);
          std::memcpy(column + (place + i) % kTileRows * kBytes, &values[kFirstRow + i], kBytes);
          column += kTileRows * kBytes;
        };
        for (const test::TaskRows& task : source.tasks) {
          put(task.predictions);
          put(task.labels);
          put(task.weights);
        }
        put(source.keys);
      }
      WriteTiles(source.View(), kFirstRow, rows, {plan, LayOutTiles(plan), found.data(), {{0b11}}}, place, team);
      EXPECT_TRUE(found == expected) << rows << " rows at " << place;
    }
  }
}

TEST(TilesTest, ProbabilitiesAreFoldedOnceWhoeverDoesIt) {
  constexpr uint32_t kRows = 2100;
  const Plan plan = {.tasks = {TaskPlan{}, TaskPlan{}}};
  const test::Rows source = test::RandomRows(plan, {.rows = kRows, .weights = test::Weights::kModerate});
  const TileLayout layout = LayOutTiles(plan);
  std::vector<std::byte> data(size_t{3} * layout.bytes);
  Team team(1);
  Tiles tiles = {plan, layout, data.data(), {{0b11}}};
  WriteTiles(source.View(), 0, 1500, tiles, 0, team);
  FoldTiles(tiles, 1, 1500);
  tiles.unfolded.Remove(1);
  WriteTiles(source.View(), 1500, kRows - 1500, tiles, 1500, team);
  std::vector<Row> rows(kRows);
  for (uint32_t task = 0; task < 2; ++task) {
    for (uint32_t i = 0; i < kRows; ++i) {
      UnpackRow(data.data(), layout, tiles.unfolded, {.source = task, .batch_rows = rows.data()}, i);
      ASSERT_EQ(Unfolded(rows[i].prediction), source.tasks[task].predictions[i]) << "task " << task << ", row " << i;
    }
  }
}

TEST(TilesTest, InputsAndScoresAreUnpackedAsTheyWereSent) {
  constexpr uint32_t kRows = 1500;
  const Plan plan = {
      .tasks = {{.kind = TaskKind::kMulticlass, .classes = 2}, {.kind = TaskKind::kMulticlass, .classes = 3}},
      .keeps_keys = true,
      .inputs = {{"dwell", false}, {"user", true}}};
  // In the second task, the class of row i is scored i % 3, and the others 1.
  std::vector<float> scores;
  std::vector<int64_t> ids;
  for (uint32_t i = 0; i < kRows; ++i) {
    scores.insert(scores.end(), {1.0F, static_cast<float>(i % 3), 1.0F});
    ids.push_back((int64_t{1} << 40) + (int64_t{i} << 20));
  }
  const std::vector<float> ones(size_t{2} * kRows, 1.0F);
  const ColumnView id_column = test::ViewOf(Dtype::kInt64, ids);
  const ColumnView labels = {Dtype::kFloat32, std::as_bytes(std::span(ones).first(kRows))};
  const BatchView batch = {
      kRows,
      {{test::ViewOf(Dtype::kFloat32, ones), labels}, {test::ViewOf(Dtype::kFloat32, scores), labels}},
      id_column,
      {{"user", id_column}, {"dwell", id_column}}};
  const TileLayout layout = LayOutTiles(plan);
  std::vector<std::byte> tiles(size_t{2} * layout.bytes);
  Team team(1);
  WriteTiles(batch, 0, kRows, {plan, layout, tiles.data()}, 0, team);

  std::vector<Row> rows(kRows);
  std::vector<uint64_t> dwell(kRows);
  std::vector<uint64_t> users(kRows);
  for (uint32_t i = 0; i < kRows; ++i) {
    UnpackRow(tiles.data(), layout, {}, {.source = 1, .scores = 3, .earlier_scores = 2, .batch_rows = rows.data()}, i);
    UnpackRow(tiles.data(), layout, {}, {.source = 0, .batch_values = dwell.data()}, i);
    UnpackRow(tiles.data(), layout, {}, {.source = 1, .batch_values = users.data()}, i);
    const uint32_t placings[] = {2 * kPlacingScale + 1, 3, 1};
    ASSERT_EQ(rows[i].prediction, static_cast<float>(placings[i % 3])) << "row " << i;
    ASSERT_EQ(std::bit_cast<double>(dwell[i]), static_cast<double>(ids[i])) << "row " << i;
    ASSERT_EQ(users[i], static_cast<uint64_t>(ids[i])) << "row " << i;
  }
}

}  // namespace
}  // namespace recmeter::gpu
