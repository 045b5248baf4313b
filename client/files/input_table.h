#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/files/column_roles.h"

namespace recmeter::client {

struct Record {
  // At least one for each column that the layout reads, and none after the last record. A missing value is empty.
  std::span<const std::string_view> cells;
  int64_t line = 0;
  // A cell such as "sum", which may be a name or may mark a row of totals. Empty if there is none.
  std::string_view totals_word = {};
};

// A file as records of text, whatever its format.
class InputTable {
 public:
  virtual ~InputTable() = default;

  virtual const ColumnRoles& roles() const = 0;

  // The decimal mark that the format suggests.
  virtual char usual_mark() const = 0;

  // The cells are valid until the next call. An error gives the line and the cause, and ends the reading.
  virtual absl::Status Next(Record& record) = 0;

  // What the user should know about the parts of the file that were passed over so far.
  virtual std::vector<std::string> Notes() const = 0;
};

}  // namespace recmeter::client
