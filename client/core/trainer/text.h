#pragma once

// Users' text on its way into messages and terminals.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace recmeter::client {

// Of the environment. Empty if it is not set.
std::string Variable(const char* name);

bool IsUtf8(std::string_view text);

// Refuses a name that the wire cannot carry. `what` is such as "run name".
absl::Status CheckUtf8(std::string_view what, std::string_view text);

// `text` with control characters, direction overrides and broken UTF-8 written as \xNN.
std::string Printable(std::string_view text);

// Printable, in double quotes, and cut short if it is very long.
std::string Quoted(std::string_view text);

// How many terminal cells printable text takes.
size_t DisplayWidth(std::string_view text);

// Such as "140,000".
std::string WithCommas(int64_t number);

// Such as "1 row" or "140,000 rows".
std::string Counted(int64_t number, std::string_view noun);

}  // namespace recmeter::client
