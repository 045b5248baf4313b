#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/access/options.h"
#include "server/access/tokens.h"
#include "server/base/counters.h"

namespace recmeter::server {

// The check of bearer tokens that calls and scrapes share. Thread-safe.
class Gate {
 public:
  // Reads the token file, if the options have one.
  static absl::StatusOr<std::shared_ptr<Gate>> Load(const AccessOptions& options);

  // Without tokens, everybody is admitted.
  bool has_tokens() const { return tokens_.has_value(); }

  // For the value of an authorization header, which is empty if there is none.
  absl::Status Admit(std::string_view authorization, Right needed);

  const ErrorCounts& refusals() const { return refusals_; }

 private:
  std::optional<Tokens> tokens_;
  ErrorCounts refusals_;
};

}  // namespace recmeter::server
