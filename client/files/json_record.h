#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace recmeter::client {

struct JsonField {
  std::string name;  // The keys of nested objects are joined by dots.
  std::string text;  // As a CSV cell would have it: numbers keep every digit, and null and NaN are empty.
  bool is_list = false;
};

// Replaces `fields` by those of the one JSON object in `line`. NaN and Infinity are taken, since Python writes them.
absl::Status ParseJsonRecord(std::string_view line, std::vector<JsonField>& fields);

}  // namespace recmeter::client
