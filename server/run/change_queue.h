#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "server/worker/worker.h"

namespace recmeter::server {

// Makes changes to the set of runs, one at a time, on a worker of its own. Those for one name and its numbered earlier
// starts go in order. While one steps aside to wait for a busy run, those for other names go on. Thread-safe.
class ChangeQueue final : private Worker {
 public:
  ~ChangeQueue() { Stop(); }

  // Those that have not ended.
  int64_t size() const;

  void Post(const std::string& name, std::function<void()> change);

  void WaitUntilEmpty();

 private:
  class Line;

  mutable std::mutex lines_mu_;
  std::condition_variable emptied_;
  std::map<std::string, std::shared_ptr<Line>> lines_ ABSL_GUARDED_BY(lines_mu_);
  int64_t size_ ABSL_GUARDED_BY(lines_mu_) = 0;
};

}  // namespace recmeter::server
