#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

class WatchCall;

// A run's snapshots as it changes. Use it from one thread at a time; destroying it ends the subscription.
class Watcher {
 public:
  Watcher(Watcher&& other) noexcept;
  Watcher& operator=(Watcher&& other) noexcept;
  ~Watcher();

  // The current snapshot the first time, then each newer one. DEADLINE_EXCEEDED means that none came within `timeout`,
  // and the watcher stays usable. Any other error is final.
  absl::StatusOr<v1::Snapshot> Next(absl::Duration timeout);

 private:
  friend class Client;
  explicit Watcher(std::unique_ptr<WatchCall> call);

  std::unique_ptr<WatchCall> call_;
};

}  // namespace recmeter::client
