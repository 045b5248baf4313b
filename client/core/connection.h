#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/core/credentials.h"
#include "client/core/route.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "recmeter/client.h"
#include "recmeter/v1/service.grpc.pb.h"

namespace recmeter::client {

// A channel to one daemon, and what all calls on it have in common. Safe to use from many threads.
class Connection {
 public:
  using Stub = v1::RecmeterService::Stub;
  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  // Checks the address and the timeout. `credentials` stand in for those of the options.
  static absl::StatusOr<std::shared_ptr<const Connection>> Create(const ConnectionOptions& options,
                                                                  const Credentials& credentials);

  Connection(ConnectionOptions options, Credentials credentials);

  const ConnectionOptions& options() const { return options_; }
  Route& route() const { return route_; }

  // Adds what every call carries. `run` is empty for a call about no one run.
  void Label(std::string_view run, grpc::ClientContext& context) const;

  // Names the daemon in errors that come from the way to it.
  absl::Status Translate(const grpc::Status& status, absl::Duration timeout = absl::InfiniteDuration()) const;

  // See Client::CheckHealth.
  absl::Status CheckHealth() const;
  // The same with a context that another thread may cancel. A daemon that answers at all is not UNAVAILABLE.
  absl::Status CheckHealth(grpc::ClientContext& context, absl::Duration timeout) const;

  // For a call that may be repeated. An idle channel learns only from a call that its daemon has restarted.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Read(Method<Request, Response> method, std::string_view run, const Request& request,
                                absl::Duration wait = absl::ZeroDuration()) const {
    const bool was_connected = route_.IsConnected();
    absl::StatusOr<Response> response = Call(method, run, request, wait);
    return was_connected && absl::IsUnavailable(response.status()) ? Call(method, run, request, wait) : response;
  }

  // `wait` is how long the request lets the daemon wait, which adds to the timeout.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, std::string_view run, const Request& request,
                                absl::Duration wait = absl::ZeroDuration()) const {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout + wait));
    WaitForRecovery();
    return Call(method, run, request, context, options_.timeout + wait);
  }

  // With a context that another thread may cancel. It fails at once while the daemon is known to be away.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, std::string_view run, const Request& request,
                                grpc::ClientContext& context, absl::Duration timeout) const {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("run name", run));
    Label(run, context);
    context.set_deadline(std::min(context.deadline(), absl::ToChronoTime(absl::Now() + timeout)));
    Response response;
    const Route::Trip trip(route_, context);
    CLIENT_RETURN_IF_ERROR(Translate(trip.Outcome((trip.stub().*method)(&context, request, &response)), timeout));
    return response;
  }

  // Comes before a call that is not tried again.
  void WaitForRecovery() const { route_.WaitForRecovery(std::min(options_.timeout / 2, 2 * kMaxReconnectDelay)); }

 private:
  ConnectionOptions options_;
  Credentials credentials_;
  mutable Route route_;
};

// Negative durations become zero, and infinite ones very long.
google::protobuf::Duration ToProto(absl::Duration duration);

}  // namespace recmeter::client
