#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/cli/commands/servers.h"
#include "client/cli/watch/run_tracker.h"

namespace recmeter::client {

// Polls one daemon from a thread of its own, so that a silent daemon holds up no other. Safe to use from many threads.
class Poller {
 public:
  // Follows the runs in `wanted`, or all if that is empty. Its thread calls `notify` after each poll.
  Poller(Server server, std::vector<std::string> wanted, absl::Duration interval, std::function<void()> notify);
  // Waits for the poll in progress, which may take as long as the connection's timeout.
  ~Poller();

  std::shared_ptr<const ServerView> View() const;

  // Names the run whose history is needed, or none. A new one is polled at once.
  void Focus(const std::string& run);

 private:
  void Loop();
  absl::Status Poll(const std::string& focus);

  const Server server_;
  const std::vector<std::string> wanted_;
  const absl::Duration interval_;
  const std::function<void()> notify_;
  std::map<std::string, RunTracker> trackers_;  // Used by the thread only.

  mutable std::mutex mu_;
  std::condition_variable changed_;
  std::shared_ptr<const ServerView> view_;  // Guarded by mu_, as are the next two.
  std::string focus_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace recmeter::client
