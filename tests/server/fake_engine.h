#pragma once

// The CPU engine behind a wrapper that a test can stall, break and watch.

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/worker/runtime.h"

namespace recmeter::server {

// Shared by a test and the engines of one device. Calls are named "OpenWindow", "Append", "Flush", "Wait streaming",
// "Wait full", "SaveLifetime", "RestoreLifetime", "Save", "Restore", "~Window", "OpenEvaluation", "Reserve" and
// "~Evaluation".
class FakeDevice {
 public:
  struct Call {
    std::string name;
    int engine = 0;
    int64_t window_rows = 0;  // Of the plan, which lets a test tell runs apart.
  };

  // Set these before the runtimes start.
  int64_t free_rows = 1'000'000;  // Each open window takes its rows, and FreeBytes reports the rest.
  // If set, Poll reports totals from the middle and the end of each batch, but holds back this many of the newest.
  std::optional<size_t> poll_lag;
  std::set<std::string> aside;  // The calls that are held aside, as an engine's long ones are.

  // Each use of the engine off its worker fails the test.
  std::unique_ptr<Runtime> StartRuntime(std::optional<int> device, FaultHandler on_fault);

  // Calls of this name wait, once recorded, until they are released.
  void Hold(const std::string& name);
  void Release() { Hold(""); }
  void FailNext(const std::string& name, absl::Status status);

  std::vector<Call> Calls(const std::string& name) const;
  void AwaitCalls(const std::string& name, size_t count) const;

  // For the engines.
  absl::Status Enter(const Call& call);
  int64_t Take(int64_t rows);

 private:
  mutable std::mutex mu_;
  mutable std::condition_variable changed_;
  std::vector<Call> calls_;
  std::string held_;
  std::string failing_;
  absl::Status failure_;
  int engines_ = 0;
};

// Fails the test if `condition` is still false after a long time.
void Eventually(const std::function<bool()>& condition);

}  // namespace recmeter::server
