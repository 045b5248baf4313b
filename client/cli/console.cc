#include "client/cli/console.h"

#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

#include "absl/strings/str_format.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  return absl::InternalError("cannot write the result: " + std::generic_category().message(errno));
}

void Note(std::string_view text) { absl::FPrintF(stderr, "recmeter: %s\n", Printable(text)); }

std::string_view Advice(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
      return "start recmeterd, or give its address with --server HOST:PORT or RECMETER_SERVER";
    case absl::StatusCode::kDeadlineExceeded:
      return "check that recmeterd is running, or wait longer with --timeout";
    case absl::StatusCode::kNotFound:
      return "`recmeter list` shows the runs, and `recmeter get RUN` a run's tasks, metrics and evaluations";
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return "give a token from the daemon's --token-file with RECMETER_TOKEN, RECMETER_TOKEN_FILE or --token-file";
    default:
      return "";
  }
}

ExitCode Conclude(const absl::Status& status) {
  if (status.ok()) return kExitOk;
  Note("error: " + std::string(status.message()));
  if (!Advice(status).empty()) Note(Advice(status));
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return kExitUnreachable;
  return absl::IsNotFound(status) ? kExitNotFound : kExitFailed;
}

ExitCode ConcludeAll(std::span<const absl::Status> errors) {
  if (errors.empty()) return kExitOk;
  for (const absl::Status& error : errors.first(errors.size() - 1)) Note("error: " + std::string(error.message()));
  return Conclude(errors.back());
}

}  // namespace recmeter::client
