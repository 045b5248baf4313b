#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "recmeter/client.h"

namespace recmeter::client {

struct Credentials {
  std::string token;  // Empty for none. No message may quote it.
  bool tls = false;
  // In PEM, or empty.
  std::string roots;
  std::string certificates;
  std::string key;
};

// Reads and checks the files that `options` names.
absl::StatusOr<Credentials> LoadCredentials(const ConnectionOptions& options);

}  // namespace recmeter::client
