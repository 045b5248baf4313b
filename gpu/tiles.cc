#include "gpu/tiles.h"

#include <algorithm>
#include <array>

#include "gpu/stream_copy.h"

namespace recmeter::gpu {
namespace {

// Roughly what a thread takes at a time. Less than this is not worth waking one for.
constexpr uint32_t kShareBytes = 96 << 10;

// Writes at most a tile's rows, from `out` on in the tile's predictions.
void WriteTask(const TaskPlan& plan, bool unfolded, const TaskColumnsView& task, int64_t first, int64_t rows,
               float* out) {
  const auto is_float = [](const ColumnView& column) { return column.dtype == Dtype::kFloat32; };
  static_assert(kTileRows <= kRowsAtOnce);
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  std::array<const void*, 3> columns = {read.predictions, read.labels, read.weights};
  if (plan.Scores() > 0 || (plan.kind == TaskKind::kProbability && !unfolded)) {
    ReadRows(plan, task, first, rows, read);
  } else if (is_float(task.predictions) && is_float(task.labels) && !plan.positive_label && task.weights.has_value() &&
             is_float(*task.weights)) {
    const size_t skipped = first * sizeof(float);
    columns = {&task.predictions.bytes[skipped], &task.labels.bytes[skipped], &task.weights->bytes[skipped]};
  } else {
    ReadFloats(task.predictions, first, rows, read.predictions);
    ReadOutcomes(plan, task, first, rows, read);
  }
  for (size_t i = 0; i < columns.size(); ++i) StreamCopy(out + i * kTileRows, columns[i], rows * sizeof(float));
}

// Writes rows from `offset` on in one tile.
void WriteTile(const BatchView& batch, int64_t first_row, uint32_t rows, Tiles tiles, std::byte* tile,
               uint32_t offset) {
  auto* columns = reinterpret_cast<float*>(tile);
  auto* scores = reinterpret_cast<float*>(tile + tiles.layout.scores);
  for (size_t i = 0; i < batch.tasks.size(); ++i, columns += kTaskTileBytes / sizeof(float)) {
    const TaskPlan& plan = tiles.plan.tasks[i];
    const uint32_t width = plan.Scores();
    WriteTask(plan, tiles.unfolded.Has(i), batch.tasks[i], first_row, rows, columns + offset);
    if (width > 0) ReadScores(plan, batch.tasks[i], first_row, rows, scores + offset * width);
    scores += kTileRows * width;
  }
  auto* shared = reinterpret_cast<uint64_t*>(columns) + offset;
  uint64_t converted[kTileRows];
  if (tiles.plan.NeedsKeys()) {
    ReadKeys(*batch.grouping_keys, first_row, rows, converted);
    StreamCopy(shared, converted, rows * sizeof(uint64_t));
    shared += kTileRows;
  }
  for (size_t i = 0; i < tiles.plan.SharedColumns(); ++i) {
    ReadShared(tiles.plan, i, batch, first_row, rows, converted);
    StreamCopy(shared, converted, rows * sizeof(uint64_t));
    shared += kTileRows;
  }
}

// Fills the places from `place` up to `end`.
void WriteShare(const BatchView& batch, int64_t first_row, Tiles tiles, uint32_t place, uint32_t end) {
  while (place < end) {
    const uint32_t offset = place % kTileRows;
    const uint32_t rows = std::min(end - place, kTileRows - offset);
    WriteTile(batch, first_row, rows, tiles, tiles.data + size_t{place / kTileRows} * tiles.layout.bytes, offset);
    first_row += rows;
    place += rows;
  }
  FinishStreamCopies();
}

}  // namespace

TileLayout LayOutTiles(const Plan& plan) {
  const size_t inputs = plan.tasks.size() * kTaskTileBytes + (plan.NeedsKeys() ? kKeyTileBytes : 0);
  const size_t scores = inputs + plan.SharedColumns() * kKeyTileBytes;
  size_t bytes = scores;
  for (const TaskPlan& task : plan.tasks) bytes += size_t{task.Scores()} * kTileRows * sizeof(float);
  return {static_cast<uint32_t>(bytes), static_cast<uint32_t>(inputs), static_cast<uint32_t>(scores)};
}

void FoldTiles(Tiles tiles, size_t task, uint32_t rows) {
  for (uint32_t first = 0; first < rows; first += kTileRows) {
    std::byte* tile = tiles.data + size_t{first / kTileRows} * tiles.layout.bytes;
    auto* predictions = reinterpret_cast<float*>(tile + task * kTaskTileBytes);
    for (uint32_t i = 0; i < std::min(rows - first, kTileRows); ++i) predictions[i] = Folded(predictions[i]);
  }
}

void WriteTiles(const BatchView& batch, int64_t first_row, uint32_t rows, Tiles tiles, uint32_t place, Team& team) {
  const uint32_t share_rows = DivideUp(kShareBytes, tiles.layout.bytes) * kTileRows;
  team.WaitForEach(DivideUp(rows, share_rows), [&](uint32_t share) {
    const uint32_t done = share * share_rows;
    WriteShare(batch, first_row + done, tiles, place + done, place + std::min(done + share_rows, rows));
  });
}

}  // namespace recmeter::gpu
