#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "client/core/sender.h"

namespace recmeter::client {

// While callers wait, it tells a daemon that is dead or frozen from one that is busy or waits for other ranks: only
// those answer health checks. Safe to use from many threads.
class DaemonWatch {
 public:
  // A caller's wait, for as long as it exists.
  class Waiting {
   public:
    explicit Waiting(DaemonWatch& watch);
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting();

   private:
    DaemonWatch& watch_;
    std::multiset<ring::Time>::iterator entry_;
  };

  // It cancels `calls` while the daemon has been away for over `longest_absence`. The references outlive it.
  DaemonWatch(Sender& sender, SenderListener& listener, RunCalls& calls, absl::Duration longest_absence);
  ~DaemonWatch();

  // The sender's monitor is woken when this changes.
  bool IsLongGone(const SenderState& state) const;

 private:
  void Work();
  void Probe();
  // A job in which one rank alone reports would otherwise seem to hang.
  void WarnOfAbsentRanks();

  Sender& sender_;
  SenderListener& listener_;
  RunCalls& calls_;
  const absl::Duration longest_absence_;
  RunCalls probes_;
  // When the daemon was first asked for a sign of life that it has not given.
  std::atomic<ring::Time> silent_since_ = ring::kNever;
  bool has_looked_for_ranks_ = false;

  std::mutex mu_;
  std::condition_variable wake_;
  std::multiset<ring::Time> waiting_since_;
  bool sleeps_ = false;
  std::thread thread_;
};

}  // namespace recmeter::client
