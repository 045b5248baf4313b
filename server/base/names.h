#pragma once

// Text that comes from users.

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "metrics/quote.h"
#include "server/base/limits.h"

namespace recmeter::server {

// The name is neither empty nor too long. `what` is such as "the run's name".
absl::Status CheckName(const std::string& what, std::string_view name, const Limits& limits);

// The length of the UTF-8 character with which `text` begins, or 0 if it begins with none.
size_t CharacterBytes(std::string_view text);
bool IsUtf8(std::string_view text);

// NOT_FOUND.
absl::Status RunIsGone(const std::string& name, const std::string& id);

}  // namespace recmeter::server
