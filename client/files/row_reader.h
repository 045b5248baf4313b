#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/cells.h"
#include "client/files/data_set.h"
#include "client/files/label_reader.h"
#include "client/files/totals.h"

namespace recmeter::client {

struct TaskRows {
  std::vector<double> predictions;  // For a multiclass task, each row's scores in turn.
  std::vector<double> labels;
  std::vector<double> weights;  // Empty if the task has no such column.
};

// One of the two is empty.
struct InputRows {
  std::vector<double> numbers;
  std::vector<uint64_t> integers;
};

struct Rows {
  void DropFirst(int64_t rows);
  // `order` has each row once.
  void Reorder(std::span<const size_t> order);

  int64_t count = 0;
  std::vector<int64_t> places;    // As DataSet::PlaceOf gives them.
  std::vector<TaskRows> tasks;    // In the order of the layout.
  std::vector<uint64_t> keys;     // Empty without a key column.
  std::vector<InputRows> inputs;  // In the order of their choices.
  // The texts of the segments that these rows were the first to have, until the caller takes them.
  std::map<std::string, std::map<int64_t, std::string>> segment_names;  // By input.
};

// Reads predictions a batch at a time. An error gives the file, the line and the cause, and ends the reading.
class RowReader {
 public:
  explicit RowReader(std::unique_ptr<DataSet> files);

  const DataSet& files() const { return *files_; }
  const ColumnRoles& roles() const { return files_->roles(); }

  // Adds to `rows` until it has `max_rows`; fewer means that the files have ended. An empty cell becomes NaN, and so do
  // the predictions of a row with an empty key, which makes the daemon count such rows as invalid.
  absl::Status Read(int64_t max_rows, Rows& rows);

  // What the user should know about the parts of the files that were passed over, once they have ended.
  std::vector<std::string> Notes() const;

 private:
  // As Read, to the end of the current file.
  absl::Status ReadFile(int64_t max_rows, Rows& rows);
  std::string_view Cell(const Record& record, size_t column) const;
  absl::StatusOr<double> ParseNumber(const Record& record, size_t column);
  absl::Status AppendKey(const Record& record, size_t column, Rows& rows);
  absl::Status AppendInteger(const Record& record, size_t input, Rows& rows);
  absl::Status RowError(const Record& record, const absl::Status& cause) const;
  absl::Status CellError(const Record& record, size_t column, const absl::Status& cause) const;

  std::unique_ptr<DataSet> files_;
  bool ended_ = false;
  // These two start afresh with each file.
  NumberParser numbers_;
  TotalsCheck totals_;
  std::vector<std::optional<LabelReader>> labels_;                 // By task.
  std::map<size_t, std::unordered_set<uint64_t>> named_segments_;  // By input.
  bool has_unnamed_segments_ = false;
  int64_t keyless_rows_ = 0;
  int64_t doubtful_key_rows_ = 0;  // With a key such as NA, which may be a name or a gap.
  std::string doubtful_key_;
};

}  // namespace recmeter::client
