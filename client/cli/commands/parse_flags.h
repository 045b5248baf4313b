#pragma once

#include <optional>

#include "CLI/CLI.hpp"
#include "client/cli/console.h"

namespace recmeter::client {

// Returns an exit code if the program should end here: after --help, --version or a mistake.
inline std::optional<ExitCode> ParseFlags(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kExitOk;
  } catch (const CLI::ParseError& error) {
    Note(std::string("error: ") + error.what());
    const std::string subcommand = app.get_subcommands().empty() ? "" : " " + app.get_subcommands()[0]->get_name();
    Note("`" + app.get_name() + subcommand + " --help` shows the options and an example");
    return kExitUsage;
  }
}

}  // namespace recmeter::client
