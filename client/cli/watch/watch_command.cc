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
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

// A poller for each daemon.
class Pollers {
 public:
  // Takes the eventfd `news`, and makes it readable whenever a poll has ended.
  Pollers(const std::vector<Server>& servers, const WatchArguments& arguments, int news) : news_(news) {
    for (const Server& server : servers) {
      pollers_.emplace_back(server, arguments.runs, arguments.interval, [news] { eventfd_write(news, 1); });
    }
  }
  ~Pollers() {
    pollers_.clear();
    close(news_);
  }

  int news() const { return news_; }

  Fleet TakeNews() {
    eventfd_t polls = 0;
    eventfd_read(news_, &polls);
    Fleet fleet;
    for (const Poller& poller : pollers_) fleet.push_back(poller.View());
    return fleet;
  }

  void Focus(const RunView* run) {
    for (Poller& poller : pollers_)
      poller.Focus(run != nullptr && run->server == poller.View()->address ? run->name : "");
  }

 private:
  int news_;
  std::deque<Poller> pollers_;
};

// Returns the signal that ended it, or 0 if the user quit.
int ShowDashboard(Terminal& terminal, Pollers& pollers, const WatchArguments& arguments) {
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
    Terminal::Input input = terminal.Wait(pollers.news(), until_the_clock_ticks);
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
    if (!server->status.ok()) failures.push_back(server->status);
  }
  return failures;
}

ExitCode PrintLines(Pollers& pollers, const WatchArguments& arguments) {
  PlainLog log(arguments.runs, arguments.interval);
  while (true) {
    pollfd sources[] = {{pollers.news(), POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    poll(sources, std::size(sources), /*timeout=*/-1);
    if ((sources[1].revents & (POLLERR | POLLHUP)) != 0) return kExitOk;  // The reader, such as `head`, has had enough.
    const Fleet fleet = pollers.TakeNews();
    if (arguments.once && !std::ranges::all_of(fleet, [](const auto& server) { return server->polled; })) continue;
    if (const absl::Status printed = Print(log.Update(fleet, absl::Now())); !printed.ok()) return Conclude(printed);
    if (arguments.once) return ConcludeAll(Failures(fleet, arguments.runs));
  }
}

}  // namespace

ExitCode Watch(const WatchArguments& arguments) {
  std::optional<Terminal> terminal;
  if (!arguments.plain && !arguments.once && Terminal::IsAvailable()) {
    if (!terminal.emplace().status().ok()) return Conclude(terminal->status());
  }
  const absl::StatusOr<std::vector<Server>> servers = ConnectToEach(arguments.connection);
  if (!servers.ok()) return Conclude(servers.status());
  const int news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (news < 0) return Conclude(absl::InternalError("cannot start: " + std::generic_category().message(errno)));
  Pollers pollers(*servers, arguments, news);

  // Each way out ends the process there and then: a poller may be waiting for a silent daemon, and the user should not.
  if (!terminal) std::_Exit(PrintLines(pollers, arguments));
  const int signal = ShowDashboard(*terminal, pollers, arguments);
  terminal.reset();
  if (signal != 0) DieOf(signal);
  std::_Exit(kExitOk);
}

}  // namespace recmeter::client
