#pragma once

#include <cstdint>
#include <string>

namespace recmeter::server {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

// Messages below `level` are dropped. At first that is kWarning.
void SetLogLevel(LogLevel level);

// Writes one line to standard error. Pass users' text through Quote.
void Log(LogLevel level, const std::string& message);

}  // namespace recmeter::server
