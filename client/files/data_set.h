#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/input_table.h"
#include "client/files/parquet_table.h"

namespace recmeter::client {

// The files that a command line names, one after another. Each has its own format and order of columns, which its
// content tells, and all have the same tasks. Errors and notes name the file.
class DataSet {
 public:
  using Opener = std::function<absl::StatusOr<std::unique_ptr<ByteSource>>(const std::string& path)>;

  // Reads the header of the first file. A path may be "-", for standard input, or a folder. That stands for the files
  // below it in the order of their names, but for those that start with "_" or "." or end with "~". Each folder
  // NAME=VALUE in it gives its files a column. `encoding` is as for DecodeText.
  static absl::StatusOr<std::unique_ptr<DataSet>> Open(const std::vector<std::string>& paths, ColumnChoices choices,
                                                       std::string encoding = "", Opener open = OpenFile);

  // For all of it, such as "standard input" or "a.csv and 2 more".
  const std::string& name() const { return name_; }
  const ColumnChoices& choices() const { return choices_; }
  // From 0 to 1. A pipe has none.
  std::optional<double> ShareRead() const;

  // These are of the current file. The tasks are in the order of the first.
  const std::string& file_name() const { return files_[current_].name; }
  const ColumnRoles& roles() const { return roles_; }
  InputTable& table() const { return *table_; }

  // Moves on from a file that has ended. False if it was the last.
  absl::StatusOr<bool> NextFile();

  // A line of the current file, as one number that holds for the whole data set.
  int64_t PlaceOf(int64_t line) const { return static_cast<int64_t>(current_) << kLineBits | line; }
  std::string FileAt(int64_t place) const { return files_[place >> kLineBits].name; }
  // Such as "line 7".
  std::string LineAt(int64_t place) const;
  bool has_several_files() const { return files_.size() > 1; }

  // Keeps a note on the current file, unless an earlier file had the same.
  void AddNote(const std::string& text);
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  static constexpr int kLineBits = 40;

  struct File {
    std::string path;
    std::string name = path == "-" ? "standard input" : path;
    std::vector<PartitionColumn> partition;
    bool is_from_folder = false;
    const char* unit = "line";
  };

  DataSet() = default;

  // `seen` has the real paths of the files and folders so far.
  absl::Status AddFiles(const File& given, std::set<std::string>& seen);
  // Opens the first file from `index` on that is not empty. False if there is none.
  absl::StatusOr<bool> OpenFrom(size_t index);
  // Null for a file that may be skipped.
  absl::StatusOr<std::unique_ptr<InputTable>> OpenTable();
  // Whether the current file came with a folder, and has another extension than the largest file.
  bool LooksStray() const;
  absl::Status TakeRoles(ColumnRoles roles);

  std::string name_;
  ColumnChoices choices_;
  std::string encoding_;
  Opener open_;
  std::vector<File> files_;
  size_t current_ = 0;
  ParquetHelper parquet_;
  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<InputTable> table_;
  ColumnRoles roles_;
  std::set<std::string> noted_;
  std::vector<std::string> notes_;
};

}  // namespace recmeter::client
