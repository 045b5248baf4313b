#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cli/commands/commands.h"
#include "client/files/batch_reader.h"
#include "client/files/progress.h"
#include "recmeter/batch.h"

namespace recmeter::client {

// Turns the files on a command line into a run's configuration and its batches. Errors name the file.
class FileFeed {
 public:
  // Reads the first batch too, so that most bad files are found before any run exists. `existing` is the run that
  // gets the rows, or empty if it is yet to be made.
  static absl::StatusOr<FileFeed> Open(const Arguments& arguments, const Client& client,
                                       const v1::RunInfo& existing = {});

  const DataSet& files() const { return batches_.reader().files(); }

  // What the file and the flags ask for. What they leave open comes from `existing`, if that has the file's tasks.
  v1::RunConfig Config(const v1::RunConfig& existing = {}) const;

  // An error that names the flag to change, if `run` has grouping keys and the file is read without, or the reverse.
  absl::Status CheckKeys(const v1::RunInfo& run) const;

  // Passes every batch to `write`, with its tasks in the order of `run`, which must come from Config. Stops at the
  // first error. The batch that holds a bad line is not written.
  absl::Status Feed(const v1::RunInfo& run, Progress& progress, absl::FunctionRef<absl::Status(const Batch&)> write);

  // Such as "line 7", for the last row written. Empty if the rows have left the order of the files.
  std::string WrittenLine() const;

 private:
  FileFeed(Arguments arguments, std::unique_ptr<DataSet> files);

  const ColumnRoles& roles() const { return batches_.reader().roles(); }
  const std::string& PositiveLabelOf(const v1::TaskConfig& task) const;
  absl::Status CheckPositiveLabels(const v1::RunConfig& config) const;
  absl::Status CheckNotSwapped(const v1::RunConfig& config);
  void LookForDecisions(const std::string& task, std::span<const double> predictions);
  Batch TakeBatch(const v1::RunInfo& run, BatchReader::Cut cut);

  Arguments arguments_;
  BatchReader batches_;
  std::map<std::string, size_t> task_by_name_;
  // By task: whether its predictions have all been 0 or 1. Unset while they have all been missing.
  std::map<std::string, bool> only_decisions_;
  int64_t written_place_ = 0;
};

}  // namespace recmeter::client
