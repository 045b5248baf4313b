#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/files/input_table.h"

namespace recmeter::client {

// The process that runs parquet_columns.py, which describes the frames. It starts with the first Send, in the Python
// that RECMETER_PYTHON names or else in python3, and serves any number of files.
class ParquetHelper {
 public:
  ParquetHelper() = default;
  ParquetHelper(const ParquetHelper&) = delete;
  ~ParquetHelper();

  absl::Status Send(char tag, std::string_view bytes);
  // Returns the frame's tag.
  absl::StatusOr<char> Receive(std::string& bytes);

 private:
  absl::Status Start();

  pid_t pid_ = -1;
  std::FILE* socket_ = nullptr;
};

// The fields of a struct are columns such as "click.label", and the elements of a list of floats such as "score_0".
// `helper` must outlive the table, and have no other table that is still unread. With `may_skip`, it is null for a
// file that has no rows and lacks the columns.
absl::StatusOr<std::unique_ptr<InputTable>> OpenParquetTable(ParquetHelper& helper, const std::string& path,
                                                             const ColumnChoices& choices, bool may_skip);

}  // namespace recmeter::client
