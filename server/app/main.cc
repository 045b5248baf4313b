#include <variant>

#include "absl/synchronization/mutex.h"
#include "server/app/backend.h"
#include "server/app/flags.h"
#include "server/app/serve.h"
#include "server/base/allocator.h"
#include "server/base/log.h"

int main(int argc, char** argv) {
  namespace server = recmeter::server;
  const std::variant<server::Flags, int> parsed = server::ParseFlags(argc, argv);
  const auto* const flags = std::get_if<server::Flags>(&parsed);
  if (flags == nullptr) return *std::get_if<int>(&parsed);
  if (flags->daemon.limits.host_memory_bytes > 0) {
    server::ReturnFreedMessageMemory();
  } else {
    server::KeepFreedMessageMemory();
  }
  // Debian's Abseil has this check on, and it takes a process-wide lock for each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  server::SetLogLevel(flags->log_level);
  server::Log(server::LogLevel::kInfo, "recmeterd " RECMETER_VERSION " " + server::Describe(*flags));
  server::DaemonOptions options = flags->daemon;
  options.start_runtimes = [&](const server::FaultHandler& on_fault) {
    return server::StartRuntimes(flags->backend, on_fault);
  };
  return server::Serve(options, flags->stop);
}
