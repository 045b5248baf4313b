#pragma once

// The subcommands that read a file. Each writes its notes to standard error.

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/commands/task_choices.h"
#include "client/cli/console.h"
#include "client/files/column_roles.h"
#include "recmeter/client.h"

namespace recmeter::client {

// The command line. A subcommand reads the fields that it has flags for.
struct FileArguments {
  ConnectionOptions connection;
  std::string run;
  bool json = false;

  std::vector<std::string> files;
  std::string encoding;
  int64_t window_rows = 0;  // 0 if not given.
  v1::OnInvalid on_invalid = v1::ON_INVALID_UNSPECIFIED;
  TaskChoices tasks;
  ColumnChoices columns;
  int64_t batch_rows = 65'536;
  std::string backend = "auto";
};

// Prints the values, and fails if a fault of the file has left any undefined.
ExitCode Eval(const FileArguments& arguments);
// Returns what goes to standard output.
absl::StatusOr<std::string> Send(const FileArguments& arguments);

}  // namespace recmeter::client
