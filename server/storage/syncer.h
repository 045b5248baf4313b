#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "server/base/clock.h"

namespace recmeter::server {

// The thread that waits for the disk, so that no worker has to. Jobs that are left at destruction are dropped.
class Syncer {
 public:
  Syncer() : thread_([this] { Work(); }) {}
  ~Syncer();

  void RunAt(Time time, std::function<void()> job);

 private:
  void Work();

  std::mutex mu_;
  std::condition_variable wake_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::multimap<Time, std::function<void()>> jobs_ ABSL_GUARDED_BY(mu_);
  std::thread thread_;
};

}  // namespace recmeter::server
