#pragma once

#include <string>
#include <variant>

#include "server/app/backend.h"
#include "server/app/daemon.h"
#include "server/app/stop_watcher.h"
#include "server/base/log.h"

namespace recmeter::server {

struct Flags {
  DaemonOptions daemon{.listen = "127.0.0.1:50551"};  // Without its functions.
  BackendOptions backend;
  StopOptions stop;
  LogLevel log_level = LogLevel::kInfo;
  std::string others_given;  // The storage, history, access and limit flags on the command line.
};

// The flags or, once help, the version or a mistake has been printed, the exit status.
std::variant<Flags, int> ParseFlags(int argc, const char* const* argv);

// The settings, as the flags that give them.
std::string Describe(const Flags& flags);

}  // namespace recmeter::server
