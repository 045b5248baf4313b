#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/files/input_table.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {

// Reads CSV, TSV and their like as far as the header. Titles, empty rows and repeats of the header are skipped.
absl::StatusOr<std::unique_ptr<InputTable>> OpenDelimitedTable(TextBuffer text, const ColumnChoices& choices);

}  // namespace recmeter::client
