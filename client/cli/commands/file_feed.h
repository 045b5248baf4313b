#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cli/commands/file_commands.h"
#include "client/files/batch_reader.h"
#include "client/files/progress.h"
#include "recmeter/batch.h"

namespace recmeter::client {

// Turns the file on a command line into a run's configuration and its batches. Errors name the file.
class FileFeed {
 public:
  // Reads the first batch too, so that most bad files are found before any run exists. `existing` is the run that
  // gets the rows, or empty if it is yet to be made.
  static absl::StatusOr<FileFeed> Open(const FileArguments& arguments, const Client& client,
                                       const v1::RunInfo& existing = {});

  // The file's path, or "standard input".
  const std::string& name() const { return name_; }

  // What the file and the flags ask for. What they leave open comes from `existing`, if that has the file's tasks.
  v1::RunConfig Config(const v1::RunConfig& existing = {}) const;

  // An error that names the flag to change, if `run` has grouping keys and the file is read without, or the reverse.
  absl::Status CheckKeys(const v1::RunInfo& run) const;

  // Passes every batch to `write`, with its tasks in the order of `run`, which must come from Config. Stops at the
  // first error. The batch that holds a bad line is not written.
  absl::Status Feed(const v1::RunInfo& run, Progress& progress, absl::FunctionRef<absl::Status(const Batch&)> write);

  // The line of the last row written, unless the rows have left the order of the file.
  std::optional<int64_t> written_line() const {
    return batches_.reordered() ? std::nullopt : std::optional(written_line_);
  }

 private:
  FileFeed(FileArguments arguments, std::string name, const FileSource* file, RowReader reader,
           std::vector<InputChoice> inputs);

  const ColumnRoles& roles() const { return batches_.reader().roles(); }
  const std::string& PositiveLabelOf(const v1::TaskConfig& task) const;
  absl::Status CheckPositiveLabels(const v1::RunConfig& config) const;
  Batch TakeBatch(const v1::RunInfo& run, BatchReader::Cut cut);

  FileArguments arguments_;
  std::string name_;
  const FileSource* file_;  // Owned by `batches_`.
  std::vector<InputChoice> inputs_;
  BatchReader batches_;
  std::map<std::string, size_t> task_by_name_;
  int64_t written_line_ = 0;
};

}  // namespace recmeter::client
