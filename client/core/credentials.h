#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/security/credentials.h"
#include "recmeter/client.h"

namespace recmeter::client {

struct Credentials {
  std::shared_ptr<grpc::ChannelCredentials> channel;
  bool tls = false;
  std::string token;  // Empty for none. No message may quote it.
};

// Reads and checks the files that `options` names.
absl::StatusOr<Credentials> LoadCredentials(const ConnectionOptions& options);

}  // namespace recmeter::client
