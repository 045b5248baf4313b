#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/files/input_table.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {

// Reads JSON Lines as far as it takes to know the columns: the keys of the first record, and of later ones while those
// make no whole task. A key that a record lacks is an empty cell.
absl::StatusOr<std::unique_ptr<InputTable>> OpenJsonTable(TextBuffer text, const ColumnChoices& choices);

}  // namespace recmeter::client
