#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <optional>
#include <system_error>

#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/watch/dashboard.h"
#include "client/cli/watch/plain_log.h"
#include "client/cli/watch/poller.h"
#include "client/cli/watch/terminal.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// A poller for each daemon.
struct Pollers {
  Fleet TakeNews() const {
    eventfd_t polls = 0;
    eventfd_read(news, &polls);
    Fleet fleet;
    for (const Poller& poller : each) fleet.push_back(poller.View());
    return fleet;
  }

  void Focus(const RunView* run) {
    for (Poller& poller : each) poller.Focus(run != nullptr && run->server == poller.View()->address ? run->name : "");
  }

  int news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);  // Readable whenever a poll has ended.
  std::deque<Poller> each;
};

// Returns the signal that ended it, or 0 if the user quit.
int ShowDashboard(Terminal& terminal, Pollers& pollers, const Arguments& arguments) {
  Dashboard dashboard(arguments.runs, arguments.interval);
  std::vector<Key> keys;
  while (true) {
    const Fleet fleet = pollers.TakeNews();
    const absl::Time now = absl::Now();
    for (const Key key : keys) {
      if (!dashboard.Press(key, fleet, now)) return 0;
    }
    const Dashboard::Frame frame = dashboard.Draw(fleet, now, OutputSize());
    pollers.Focus(frame.focus);
    terminal.Show(frame.lines);
    const absl::Duration until_the_clock_ticks = absl::Milliseconds(1001 - absl::ToUnixMillis(absl::Now()) % 1000);
    Terminal::Input input = terminal.Wait(pollers.news, until_the_clock_ticks);
    if (input.ending_signal != 0) return input.ending_signal;
    keys = std::move(input.keys);
  }
}

// The daemons' errors come last, since they would explain a missing run.
std::vector<absl::Status> Failures(const Fleet& fleet, const std::vector<std::string>& wanted) {
  std::vector<absl::Status> failures;
  for (const std::string& run : MissingRuns(fleet, wanted))
    failures.push_back(absl::NotFoundError("there is no run " + Quoted(run)));
  for (const auto& server : fleet) {
    for (const RunView& run : server->runs) {
      if (server->status.ok() && !run.error.ok()) failures.push_back(run.error);
    }
  }
  for (const auto& server : fleet) {
    if (!server->is_list() && !server->status.ok()) failures.push_back(server->status);
  }
  return failures;
}

ExitCode PrintLines(Pollers& pollers, const Arguments& arguments) {
  PlainLog log(arguments.runs, arguments.interval);
  while (true) {
    pollfd sources[] = {{pollers.news, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    poll(sources, std::size(sources), /*timeout=*/-1);
    if ((sources[1].revents & (POLLERR | POLLHUP)) != 0) return kExitOk;  // The reader, such as `head`, has had enough.
    const Fleet fleet = pollers.TakeNews();
    if (arguments.once && !std::ranges::all_of(fleet, [](const auto& server) { return server->polled; })) continue;
    if (const absl::Status printed = Print(log.Update(fleet, absl::Now())); !printed.ok()) return Conclude(printed);
    if (arguments.once) return ConcludeAll(Failures(fleet, arguments.runs));
  }
}

}  // namespace

absl::StatusOr<ExitCode> Watch(const Arguments& arguments) {
  std::optional<Terminal> terminal;
  if (!arguments.plain && !arguments.once && Terminal::IsAvailable()) {
    CLIENT_RETURN_IF_ERROR(terminal.emplace().status());
  }
  CLIENT_ASSIGN_OR_RETURN(servers, ConnectToEach(arguments.connection));
  Pollers pollers;
  if (pollers.news < 0) return absl::InternalError("cannot start: " + std::generic_category().message(errno));
  for (const Server& server : servers)
    pollers.each.emplace_back(server, arguments.runs, arguments.interval, pollers.news);

  // Each way out ends the process there and then: a poller may be waiting for a silent daemon, and the user should not.
  if (!terminal) std::_Exit(PrintLines(pollers, arguments));
  const int signal = ShowDashboard(*terminal, pollers, arguments);
  terminal.reset();
  if (signal != 0) DieOf(signal);
  std::_Exit(kExitOk);
}

}  // namespace recmeter::client
