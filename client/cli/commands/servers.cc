#include "client/cli/commands/servers.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/core/trainer/status_macros.h"

namespace recmeter::client {

absl::StatusOr<std::vector<Server>> ConnectToEach(const ConnectionOptions& options) {
  std::vector<Server> servers;
  ConnectionOptions one = options;
  for (const absl::string_view address : absl::StrSplit(options.address, ',', absl::SkipWhitespace())) {
    one.address = std::string(absl::StripAsciiWhitespace(address));
    if (std::ranges::find(servers, one.address, &Server::address) != servers.end()) continue;
    CLIENT_ASSIGN_OR_RETURN(client, Client::Create(one));
    servers.push_back({one.address, std::move(client)});
  }
  if (servers.empty()) return absl::InvalidArgumentError("the daemon's address is empty; give HOST:PORT or unix:PATH");
  return servers;
}

std::vector<Listing> ListEach(std::span<const Server> servers, const RunQuery& query) {
  std::vector<Listing> listings(servers.size());
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < servers.size(); ++index) {
    threads.emplace_back([&server = servers[index], &listing = listings[index], &query] {
      absl::StatusOr<std::vector<v1::RunInfo>> runs = server.client.ListRuns(query);
      listing = {.server = server.address, .status = Naming(server.address, runs.status())};
      if (runs.ok()) listing.runs = *std::move(runs);
    });
  }
  threads.clear();  // Waits for them.
  return listings;
}

absl::Status Naming(const std::string& address, const absl::Status& error) {
  if (error.ok() || absl::StrContains(error.message(), address)) return error;
  return {error.code(), absl::StrCat(address, ": ", error.message())};
}

}  // namespace recmeter::client
