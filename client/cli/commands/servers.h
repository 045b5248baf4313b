#pragma once

// Several daemons at once.

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/report/from_proto.h"
#include "recmeter/client.h"

namespace recmeter::client {

struct Server {
  std::string address;
  Client client;
};

// `options.address` is a list with commas. Gives each distinct address once, in order, and at least one.
absl::StatusOr<std::vector<Server>> ConnectToEach(const ConnectionOptions& options);

// Asks them in parallel, so it takes as long as the slowest. Every error names its daemon.
std::vector<Listing> ListEach(std::span<const Server> servers, const RunQuery& query = {});

// `error`, with `address` in front unless it has it already.
absl::Status Naming(const std::string& address, const absl::Status& error);

}  // namespace recmeter::client
