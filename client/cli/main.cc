// The command line of `recmeter`.

#include <iostream>
#include <string>

#include "client/cli/commands/common_flags.h"
#include "client/cli/commands/file_flags.h"
#include "client/cli/commands/parse_flags.h"
#include "client/cli/commands/run_flags.h"
#include "client/cli/commands/sweep_flags.h"

namespace recmeter::client {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Exact AUC, normalized entropy and related metrics of recommendation models.", "recmeter");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  recmeter eval predictions.csv --group-by user_id");
  Action command;
  for (const auto add : {AddEval, AddSend, AddCatalogue, AddGet, AddList, AddWatch, AddHistory, AddExplain, AddCurves,
                         AddCompare, AddCheck, AddReport, AddReset, AddDelete, AddHealth}) {
    add(app, command);
  }
  if (const std::optional<ExitCode> code = ParseFlags(app, argc, argv)) return *code;
  if (command == nullptr) {
    std::cerr << app.help();
    return kExitUsage;
  }
  return command();
}

}  // namespace
}  // namespace recmeter::client

// CLI11 throws beyond parsing only if the options above contradict each other.
int main(int argc, char** argv) { return recmeter::client::Main(argc, argv); }  // NOLINT(bugprone-exception-escape)
