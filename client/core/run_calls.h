#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "client/core/connection.h"
#include "proto/ring/bell.h"

namespace recmeter::client {

inline absl::Duration TimeUntil(ring::Time time) {
  return std::max(absl::FromChrono(time - ring::Clock::now()), absl::ZeroDuration());
}

// A century at most.
inline ring::Time TimeAfter(absl::Duration duration) {
  return ring::Clock::now() + absl::ToChronoNanoseconds(std::min(duration, absl::Hours(24 * 365 * 100)));
}

// Calls about one run that another thread can break off. Safe to use from many threads.
class RunCalls {
 public:
  // The connection outlives it.
  RunCalls(const Connection& connection, std::string run) : connection_(connection), run_(std::move(run)) {}

  const Connection& connection() const { return connection_; }
  const std::string& run() const { return run_; }

  // Runs `call` with a context of its own.
  template <typename Function>
  auto WithContext(const Function& call) {
    grpc::ClientContext context;
    {
      const std::lock_guard lock(mu_);
      contexts_.insert(&context);
      if (is_closed_) context.TryCancel();
    }
    const absl::Cleanup forget = [&] {
      const std::lock_guard lock(mu_);
      contexts_.erase(&context);
    };
    return call(context);
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Connection::Method<Request, Response> method, Request request, absl::Duration timeout) {
    request.set_run(run_);
    return WithContext(
        [&](grpc::ClientContext& context) { return connection_.Call(method, run_, request, context, timeout); });
  }

  // The calls under way end with CANCELLED. With `for_good`, so do all later ones.
  void Cancel(bool for_good) {
    const std::lock_guard lock(mu_);
    is_closed_ = is_closed_ || for_good;
    for (grpc::ClientContext* const context : contexts_) context->TryCancel();
  }

  bool is_closed() const {
    const std::lock_guard lock(mu_);
    return is_closed_;
  }

 private:
  const Connection& connection_;
  const std::string run_;
  mutable std::mutex mu_;
  std::set<grpc::ClientContext*> contexts_;
  bool is_closed_ = false;
};

}  // namespace recmeter::client
