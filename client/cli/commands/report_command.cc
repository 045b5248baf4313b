#include <cerrno>
#include <fstream>
#include <system_error>

#include "client/cli/commands/commands.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/page/page.h"

namespace recmeter::client {

absl::StatusOr<std::string> Report(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(page, MakePage(client, {.runs = arguments.runs, .tasks = arguments.tasks}));
  if (arguments.output == "-") return page;
  std::ofstream file(arguments.output, std::ios::binary);
  file << page;
  file.close();
  if (!file) {
    return absl::InternalError("cannot write " + Quoted(arguments.output) + ": " +
                               std::generic_category().message(errno));
  }
  Note("wrote " + Quoted(arguments.output));
  return "";
}

}  // namespace recmeter::client
