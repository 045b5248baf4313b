#pragma once

#include <cerrno>
#include <system_error>

#include "absl/status/status.h"

namespace recmeter::server {

inline absl::Status LastError() { return absl::UnavailableError(std::generic_category().message(errno)); }

}  // namespace recmeter::server
