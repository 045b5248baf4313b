#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "client/files/column_roles.h"
#include "client/files/record_reader.h"

namespace recmeter::client {

struct Header {
  ColumnRoles roles;
  char delimiter = ',';
  int64_t title_lines = 0;  // Lines with text above the header.
};

// Finds the first record that is a header under some delimiter, and leaves `records` after it. It looks past titles,
// but never past a row of numbers.
absl::StatusOr<Header> ReadHeader(RecordReader& records, const ColumnChoices& choices);

}  // namespace recmeter::client
