#pragma once

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/core/trainer/private_daemon.h"
#include "tests/client/support.h"

namespace recmeter::client {

inline std::filesystem::path BuiltDaemonProgram() {
  const char* const folder = std::getenv("RECMETER_BIN_DIR");
  return std::filesystem::path(folder != nullptr ? folder : RECMETER_BUILT_BIN_DIR) / "recmeterd";
}

// The recmeterd of this build, with the CPU engine.
inline std::unique_ptr<PrivateDaemon> StartBuiltDaemon(const std::string& listen, std::vector<std::string> flags = {}) {
  flags.insert(flags.end(), {"--backend", "cpu", "--listen", listen});
  return Must(PrivateDaemon::Join({.program = BuiltDaemonProgram(), .flags = flags}));
}

}  // namespace recmeter::client
