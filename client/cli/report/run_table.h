#pragma once

#include <span>
#include <string>

#include "client/cli/report/from_proto.h"

namespace recmeter::client {

// The runs as a table, in the order given, with a column for the daemon if `with_servers`.
std::string RunsText(std::span<const ServedRun> runs, bool with_servers);

}  // namespace recmeter::client
