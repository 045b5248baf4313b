#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"

namespace recmeter::server {

// The result of a call that has nothing to say.
struct Done {};

// The way back to a caller. Copies share one answer, which any thread may give: the first counts. So a caller that
// gives up answers itself, and whoever holds a copy can see that it need not bother.
template <typename T>
class Reply {
 public:
  // `receive` runs on the thread that answers and must not block.
  explicit Reply(std::function<void(absl::StatusOr<T>)> receive) : state_(std::make_shared<State>()) {
    state_->receive = std::move(receive);
  }

  void Send(absl::StatusOr<T> result) const {
    if (!state_->sent.exchange(true)) std::exchange(state_->receive, nullptr)(std::move(result));
  }

  void SendUnless(const absl::Status& failure, T result) const {
    Send(failure.ok() ? absl::StatusOr<T>(std::move(result)) : failure);
  }

  bool Sent() const { return state_->sent.load(); }

 private:
  struct State {
    std::atomic<bool> sent = false;
    std::function<void(absl::StatusOr<T>)> receive;
  };

  std::shared_ptr<State> state_;
};

}  // namespace recmeter::server
