#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/security/credentials.h"

namespace recmeter::client {

// The longest pause between two attempts to reach a daemon.
inline constexpr absl::Duration kMaxReconnectDelay = absl::Seconds(1);

// A channel that shares its connection with no other, ignores proxy variables and takes answers of any size. It
// connects on first use.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const std::shared_ptr<grpc::ChannelCredentials>& credentials);

struct HealthAnswer {
  grpc::Status status;
  bool is_serving = false;
};

// Calls gRPC's standard health check.
HealthAnswer AskHealth(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context);

}  // namespace recmeter::client
