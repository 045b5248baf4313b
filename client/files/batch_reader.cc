#include "client/files/batch_reader.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

// Leaves room to add to it.
constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max() / 4;

}  // namespace

BatchReader::BatchReader(RowReader reader, bool whole_sessions, int64_t batch_rows, int64_t held_rows)
    : reader_(std::move(reader)), batch_rows_(std::min(batch_rows, kNoLimit)), held_rows_(held_rows) {
  const std::vector<InputChoice>& inputs = reader_.files().choices().inputs;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (whole_sessions && inputs[input].session) sessions_.push_back({.input = input});
  }
}

absl::StatusOr<BatchReader::Cut> BatchReader::Next(int64_t max_rows) {
  if (max_rows == 0) max_rows = kNoLimit;
  CLIENT_ASSIGN_OR_RETURN(count, CountWholeSessions(std::min(batch_rows_, max_rows), max_rows));
  const Cut cut = {.first = used_rows_, .count = count};
  CLIENT_RETURN_IF_ERROR(EndSessions(cut));
  used_rows_ += count;
  return cut;
}

absl::Status BatchReader::Fill(int64_t rows) {
  if (!sessions_.empty()) ++rows;
  if (ended_ || rows_.count - used_rows_ >= rows) return absl::OkStatus();
  rows_.DropFirst(std::exchange(used_rows_, 0));
  if (!sessions_.empty()) rows += held_rows_;
  CLIENT_RETURN_IF_ERROR(reader_.Read(rows, rows_));
  ended_ = rows_.count < rows;
  // Where the sessions of one column lie within those of another, gathering either keeps the other's together.
  for (const SessionColumn& column : sessions_) GatherSessions(column);
  return absl::OkStatus();
}

void BatchReader::GatherSessions(const SessionColumn& column) {
  const std::vector<uint64_t>& ids = rows_.inputs[column.input].integers;
  absl::flat_hash_map<uint64_t, size_t> last_rows;
  bool scattered = false;
  for (size_t row = 0; row < ids.size(); ++row) {
    if (row + 1 == ids.size() || ids[row + 1] != ids[row])
      scattered |= !last_rows.insert_or_assign(ids[row], row).second;
  }
  if (!scattered) return;
  std::vector<size_t> places(ids.size());
  std::ranges::transform(ids, places.begin(), [&](uint64_t id) { return last_rows[id]; });
  std::vector<size_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t row) { return std::pair(places[row], row); });
  rows_.Reorder(order);
  reordered_ = true;
}

bool BatchReader::StartsSessions(int64_t row) const {
  return std::ranges::all_of(sessions_, [&](const SessionColumn& column) {
    const std::vector<uint64_t>& ids = rows_.inputs[column.input].integers;
    return ids[row] != ids[row - 1];
  });
}

absl::StatusOr<int64_t> BatchReader::CountWholeSessions(int64_t wanted_rows, int64_t max_rows) {
  CLIENT_RETURN_IF_ERROR(Fill(wanted_rows));
  if (rows_.count - used_rows_ <= wanted_rows) return rows_.count - used_rows_;
  for (int64_t count = wanted_rows; count > 0; --count) {
    if (StartsSessions(used_rows_ + count)) return count;
  }
  for (int64_t count = wanted_rows + 1; count <= max_rows; ++count) {
    CLIENT_RETURN_IF_ERROR(Fill(count));
    if (used_rows_ + count == rows_.count || StartsSessions(used_rows_ + count)) return count;
  }
  return RowError(used_rows_, Refusal("the session that starts here has more than the %s that a batch can hold; give "
                                      "such rows to --group-by and the grouped metrics instead",
                                      Counted(max_rows, "row")));
}

absl::Status BatchReader::EndSessions(Cut cut) {
  for (SessionColumn& column : sessions_) {
    const auto ids = std::span(rows_.inputs[column.input].integers).subspan(cut.first, cut.count);
    const auto late = std::ranges::find_if(ids, [&](uint64_t id) { return column.ended.contains(id); });
    if (late != ids.end()) {
      return RowError(
          cut.first + (late - ids.begin()),
          Refusal("this row's session had rows in an earlier batch; sort the file by %s, or hold all of it in "
                  "memory with a --batch-rows of at least its number of rows",
                  Quoted(reader_.files().choices().inputs[column.input].name)));
    }
    column.ended.insert(ids.begin(), ids.end());
  }
  return absl::OkStatus();
}

absl::Status BatchReader::RowError(int64_t row, const absl::Status& cause) const {
  const int64_t place = rows_.places[row];
  return At(reader_.files().FileAt(place), At(reader_.files().LineAt(place), cause));
}

}  // namespace recmeter::client
