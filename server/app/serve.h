#pragma once

#include "server/app/daemon.h"
#include "server/app/stop_watcher.h"

namespace recmeter::server {

// The life of the process: starts a daemon, announces it on standard output and waits for a reason to stop. Returns the
// exit status. It must come before any thread starts.
int Serve(DaemonOptions options, const StopOptions& stop);

}  // namespace recmeter::server
