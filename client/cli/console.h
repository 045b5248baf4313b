#pragma once

// How the programs speak to their user.

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace recmeter::client {

enum ExitCode : int {
  kExitOk = 0,
  kExitFailed = 1,
  kExitUsage = 2,
  kExitUnreachable = 3,
  kExitNotFound = 4,
  kExitConditionFalse = 5,
  kExitUndefined = 6,
};

// Writes to standard output, and notices if that fails.
absl::Status Print(std::string_view text);

// Writes one printable line to standard error.
void Note(std::string_view text);

// What to do next. Empty for the kinds of error whose messages say so themselves.
std::string_view Advice(const absl::Status& error);

// Notes an error, with what to do next, and returns the exit code for it.
ExitCode Conclude(const absl::Status& status);

// Likewise for what a command returned, of which text is printed.
inline ExitCode Conclude(const absl::StatusOr<ExitCode>& code) { return code.ok() ? *code : Conclude(code.status()); }
inline ExitCode Conclude(const absl::StatusOr<std::string>& text) {
  return Conclude(text.ok() ? Print(*text) : text.status());
}

// Notes every error, and concludes with the last.
ExitCode ConcludeAll(std::span<const absl::Status> errors);

}  // namespace recmeter::client
