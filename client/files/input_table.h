#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/byte_source.h"
#include "client/files/column_roles.h"

namespace recmeter::client {

struct Record {
  // At least one for each column of the file, and none after the last record. A missing value is empty.
  std::span<const std::string_view> cells;
  // By column, from a format that stores numbers. The cell of such a number is filled only for Use::kText.
  std::span<const std::optional<double>> numbers = {};
  int64_t line = 0;
  // A cell such as "sum", which may be a name or may mark a row of totals. Empty if there is none.
  std::string_view totals_word = {};
};

// A file as records, whatever its format.
class InputTable {
 public:
  virtual ~InputTable() = default;

  const ColumnRoles& roles() const { return roles_; }

  // The decimal mark that the format suggests.
  virtual char usual_mark() const { return '.'; }
  // What a record's `line` counts.
  virtual const char* unit() const { return "line"; }
  // From 0 to 1, unless the table's source tells it.
  virtual std::optional<double> ShareRead() const { return std::nullopt; }

  // The cells are valid until the next call. An error gives the line and the cause, and ends the reading.
  virtual absl::Status Next(Record& record) = 0;

  // What the user should know about the parts of the file that were passed over so far, besides whole columns.
  virtual std::vector<std::string> Notes() const { return {}; }

 protected:
  ColumnRoles roles_;
};

// Reads CSV, TSV and their like as far as the header. Titles, empty rows and repeats of the header are skipped. `text`
// must outlive the table.
absl::StatusOr<std::unique_ptr<InputTable>> OpenDelimitedTable(ByteSource& text, const ColumnChoices& choices);

// Reads JSON Lines as far as it takes to know the columns: the keys of the first record, and of later ones while those
// make no whole task. A key that a record lacks is an empty cell.
absl::StatusOr<std::unique_ptr<InputTable>> OpenJsonTable(ByteSource& text, const ColumnChoices& choices);

}  // namespace recmeter::client
