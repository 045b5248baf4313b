#include "client/cli/servers.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "client/core/daemons.h"
#include "client/core/in_parallel.h"
#include "client/core/trainer/placement.h"

namespace recmeter::client {

absl::StatusOr<std::vector<v1::RunInfo>> Server::ListRuns(const RunQuery& query) const {
  CLIENT_ASSIGN_OR_RETURN(runs, client.ListRuns(query));
  if (is_alone) return std::move(runs);
  std::erase_if(runs, [&](const v1::RunInfo& run) {
    const bool is_spread = is_list ? run.parts_size() > 1 : run.config().has_spread();
    return (is_spread || HasSpilled(run)) != is_list;
  });
  return std::move(runs);
}

absl::StatusOr<std::vector<Server>> ConnectToEach(const ConnectionOptions& options) {
  CLIENT_ASSIGN_OR_RETURN(all, Client::Create(options));
  const std::vector<std::string> addresses = SplitAddresses(options.address);
  if (addresses.size() == 1) return std::vector<Server>{{addresses.front(), all}};
  std::vector<Server> servers;
  ConnectionOptions one = options;
  for (const std::string& address : addresses) {
    one.address = address;
    CLIENT_ASSIGN_OR_RETURN(client, Client::Create(one));
    servers.push_back({.address = address, .client = std::move(client), .is_alone = false});
  }
  servers.push_back({.address = absl::StrJoin(addresses, ","), .client = all, .is_alone = false, .is_list = true});
  return servers;
}

std::vector<Listing> ListEach(std::span<const Server> servers, const RunQuery& query) {
  std::vector<Listing> listings(servers.size());
  InParallel(servers.size(), [&](size_t index) {
    const Server& server = servers[index];
    absl::StatusOr<std::vector<v1::RunInfo>> runs = server.ListRuns(query);
    listings[index] = {.server = server.address, .status = Naming(server.address, runs.status())};
    if (runs.ok()) listings[index].runs = *std::move(runs);
  });
  if (servers.back().is_list && listings.back().runs.empty())
    listings.pop_back();  // Its daemons tell their own errors.
  return listings;
}

absl::Status CheckInService(const v1::RunInfo& run) {
  if (run.damage().empty()) return absl::OkStatus();
  return absl::DataLossError(run.damage() + "; its files stay on the daemon until `recmeter delete` removes it");
}

}  // namespace recmeter::client
