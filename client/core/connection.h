#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/core/credentials.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "grpcpp/channel.h"
#include "recmeter/client.h"
#include "recmeter/v1/service.grpc.pb.h"

namespace recmeter::client {

// A channel to one daemon, and what all calls on it have in common. Safe to use from many threads.
class Connection {
 public:
  using Stub = v1::RecmeterService::Stub;
  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  Connection(ConnectionOptions options, Credentials credentials);

  const ConnectionOptions& options() const { return options_; }
  Stub& stub() const { return *stub_; }

  // Adds what every call carries. `run` is empty for a call about no one run.
  void Label(std::string_view run, grpc::ClientContext& context) const;

  // Names the daemon in errors that come from the way to it.
  absl::Status Translate(const grpc::Status& status) const;

  // See Client::CheckHealth.
  absl::Status CheckHealth() const;

  // `wait` is how long the request lets the daemon wait, which adds to the timeout.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, std::string_view run, const Request& request,
                                absl::Duration wait = absl::ZeroDuration()) const {
    CLIENT_RETURN_IF_ERROR(CheckUtf8("run name", run));
    grpc::ClientContext context;
    Label(run, context);
    context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout + wait));
    WaitForRecovery();
    Response response;
    CLIENT_RETURN_IF_ERROR(Translate((*stub_.*method)(&context, request, &response)));
    return response;
  }

 private:
  // A channel that has failed turns calls down unseen until it reconnects, so give it the time for one attempt.
  void WaitForRecovery() const;

  ConnectionOptions options_;
  Credentials credentials_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

// Negative durations become zero, and infinite ones very long.
google::protobuf::Duration ToProto(absl::Duration duration);

}  // namespace recmeter::client
