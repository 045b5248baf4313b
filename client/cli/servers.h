#pragma once

// The daemons that a command asks, and their runs.

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/report/run_table.h"
#include "recmeter/client.h"

namespace recmeter::client {

struct Server {
  // Among several, a daemon leaves the runs that reach beyond it to the server that is their list, which has no others.
  absl::StatusOr<std::vector<v1::RunInfo>> ListRuns(const RunQuery& query = {}) const;

  std::string address;
  Client client;
  bool is_alone = true;
  bool is_list = false;
};

// `options.address` is a list with commas. Gives each distinct address once, in order, and at least one.
// Several are followed by their list.
absl::StatusOr<std::vector<Server>> ConnectToEach(const ConnectionOptions& options);

// Asks them in parallel, so it takes as long as the slowest. Every error names its daemon.
std::vector<Listing> ListEach(std::span<const Server> servers, const RunQuery& query = {});

// DATA_LOSS, with the reason, for a damaged run.
absl::Status CheckInService(const v1::RunInfo& run);

}  // namespace recmeter::client
