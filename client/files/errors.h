#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace recmeter::client {

// For text that should have been UTF-8.
inline constexpr const char* kEncodingAdvice = "name the file's encoding, as in --encoding windows-1252";

// Ends the error of a file in which no task is found.
inline constexpr const char* kColumnAdvice = "; for other names, use --prediction-column and --label-column";

// An INVALID_ARGUMENT.
template <typename... Arguments>
absl::Status Refusal(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

inline absl::Status LineError(int64_t line, std::string_view problem) { return Refusal("line %d: %s", line, problem); }

// Puts `place` before the message of an error.
inline absl::Status At(std::string_view place, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), absl::StrFormat("%s: %s", place, status.message()));
}

}  // namespace recmeter::client
