#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/cli/servers.h"
#include "client/cli/watch/run_tracker.h"

namespace recmeter::client {

// Polls one daemon from a thread of its own, so that a silent daemon holds up no other. Safe to use from many threads.
class Poller {
 public:
  // Follows the runs in `wanted`, or all if that is empty. Adds to the eventfd `news` after each poll.
  Poller(Server server, std::vector<std::string> wanted, absl::Duration interval, int news);

  std::shared_ptr<const ServerView> View() const;

  // Names the run whose history is needed, or none. A new one is polled at once.
  void Focus(const std::string& run);

 private:
  void Loop(const std::stop_token& stop);
  absl::Status Poll(const std::string& focus);

  const Server server_;
  const std::vector<std::string> wanted_;
  const absl::Duration interval_;
  const int news_;
  std::map<std::string, RunTracker> trackers_;  // Used by the thread only.

  mutable std::mutex mu_;
  std::condition_variable_any changed_;
  std::shared_ptr<const ServerView> view_;  // Guarded by mu_, as is the next.
  std::string focus_;

  std::jthread thread_;  // Its end waits for the poll in progress, which may take the connection's timeout.
};

}  // namespace recmeter::client
