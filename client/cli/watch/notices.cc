#include "client/cli/watch/panels.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/console.h"
#include "client/cli/report/words.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

std::string WaitingFor(const std::vector<std::string>& runs) {
  const auto quote = [](std::string* out, const std::string& run) { *out += Quoted(run); };
  return absl::StrCat("waiting for run", runs.size() > 1 ? "s " : " ", absl::StrJoin(runs, ", ", quote));
}

// Empty if there is none.
std::string Trouble(const ServerView& server) {
  if (!server.polled) return "no answer yet from";
  if (server.status.ok()) return "";
  if (absl::IsUnavailable(server.status)) return "cannot reach";
  if (absl::IsDeadlineExceeded(server.status)) return "no answer from";
  return absl::IsUnauthenticated(server.status) ? "no valid token for" : "an error from";
}

}  // namespace

Line TitleBar(const Fleet& fleet, const Scene& scene, int width) {
  Line left("recmeter  ", Style::kBold);
  const auto up =
      std::ranges::count_if(fleet, [](const auto& server) { return !server->is_list() && Trouble(*server).empty(); });
  left.Add(scene.SeveralServers() ? absl::StrFormat("%d of %d daemons up", up, scene.servers.size())
                                  : Abbreviated(fleet.front()->address, width / 3),
           up == std::ssize(scene.servers) ? Style::kPlain : Style::kWarning);
  left.Add(" · " + Counted(std::ssize(scene.runs), "run"), Style::kDim);
  const std::string clock = absl::FormatTime("%H:%M:%S", scene.now, absl::LocalTimeZone());
  const Line right(absl::StrCat("every ", absl::FormatDuration(scene.interval), " · ", clock), Style::kDim);
  return Spread(left, left.width() + right.width() < width ? right : Line(), width);
}

Lines Alerts(const Fleet& fleet, const std::vector<std::string>& wanted, const Scene& scene, int width) {
  std::map<std::string, std::vector<std::string>> addresses_by_trouble;
  bool answers = true;
  for (const auto& server : fleet) {
    if (server->is_list() || Trouble(*server).empty()) continue;
    addresses_by_trouble[Trouble(*server)].push_back(server->address);
    answers = answers && server->address != scene.run->server;
  }
  Lines lines;
  for (const auto& [trouble, addresses] : addresses_by_trouble) {
    lines.push_back(Line(absl::StrCat("! ", trouble, " ", absl::StrJoin(addresses, ", ")), Style::kBad)
                        .Add("; still trying", Style::kDim));
  }
  if (const std::vector<std::string> missing = MissingRuns(fleet, wanted); !missing.empty()) {
    lines.emplace_back("! " + WaitingFor(missing), Style::kWarning);
  }
  const RunView& run = *scene.run;
  if (answers && !run.error.ok() && scene.task != nullptr && !run.damaged) {
    lines.emplace_back(absl::StrCat("! ", run.error.message()), Style::kBad);
  } else if (answers && !run.history_error.ok()) {
    lines.emplace_back(absl::StrCat("! no history: ", run.history_error.message()), Style::kWarning);
  }
  if (run.reading != nullptr) {
    if (const std::string rest = Elsewhere(*run.reading); !rest.empty())
      lines.emplace_back("! " + rest, Style::kWarning);
  }
  if (!run.spikes.empty()) {
    const TaskSpike& last =
        *std::ranges::max_element(run.spikes, {}, [](const TaskSpike& one) { return one.spike.last_step(); });
    const std::string more = run.spikes.size() > 1 ? absl::StrCat(", the last of ", run.spikes.size()) : "";
    lines.push_back(Line(absl::StrFormat("! spike: NE of %s %.3f to %.3f at steps %s%s", Abbreviated(last.task, 20),
                                         last.spike.ne_before(), last.spike.ne(), last.Steps(), more),
                         last.spike.ongoing() ? Style::kBad : Style::kWarning)
                        .Add("; see `recmeter explain`", Style::kDim));
  }
  if (scene.task != nullptr) {
    if (scene.task->part && !scene.task->part->fault.empty()) {
      lines.emplace_back("! this task is incomplete: " + scene.task->part->fault, Style::kBad);
    }
    const auto fault = std::ranges::find_if(scene.task->values(), IsFault, &Value::undefined);
    if (fault == scene.task->values().end()) return lines;
    for (const Line& line : Wrapped("! " + fault->undefined, Style::kBad, width)) lines.push_back(line);
  }
  return lines;
}

Lines WaitingPage(const Fleet& fleet, const std::vector<std::string>& wanted, int width) {
  Lines lines;
  const auto say = [&](const std::string& text, Style style) {
    lines.emplace_back();
    for (const Line& line : Wrapped(text, style, width - 4)) lines.push_back(Line("  ").Add(line));
  };
  bool any_answer = false;
  std::string advice;
  for (const auto& server : fleet) {
    if (server->is_list()) continue;
    any_answer = any_answer || Trouble(*server).empty();
    if (!server->polled) say("connecting to " + server->address, Style::kDim);
    if (server->status.ok()) continue;
    say(std::string(server->status.message()), Style::kBad);
    advice = Advice(server->status);
  }
  if (!advice.empty()) say(advice, Style::kPlain);
  if (any_answer) {
    say(wanted.empty() ? "no runs yet; start a job, or `recmeter send FILE --run NAME`"
                       : WaitingFor(wanted) + "; `recmeter list` shows the runs that exist",
        Style::kPlain);
  }
  return lines;
}

Lines HelpPage() {
  constexpr std::pair<const char*, const char*> kEntries[] = {
      {"", ""},
      {"↑ ↓  k j", "previous or next run"},
      {"← →  h l  Tab", "previous or next task"},
      {"m  M", "next or previous metric"},
      {"s", "curves of window and lifetime, of either, or of the intervals"},
      {"z", "curves of the whole run, its last 50% or its last 10%"},
      {"v  e", "all the task's values; the curves of its evaluations"},
      {"r", "the ranks, those that lag first; Space and b turn the page"},
      {"Esc", "back to the curves"},
      {"q", "quit"},
      {"", ""},
      {"window", "the run's latest rows; the list of runs shows these values"},
      {"lifetime", "all rows since the run was opened or reset"},
      {"interval", "the rows between two points; ^ on the axis marks a spike of NE"},
      {"lagging", "a rank is behind the leader, disconnected or not there"},
      {"idle", "no batch has come for a while"},
      {"stale", "the daemon gives no answer, so these are its last values"},
      {"incomplete", "the window lacks rows or ranks"},
      {"had gaps", "the window is whole, but the lifetime lacks rows"},
      {"invalid", "rows that a task ignored for a bad value; the most of any"},
      {"dropped", "rows that a sender had no room for"},
      {"refused", "rows of batches that the daemon turned down"}};
  Lines lines;
  for (const auto& [term, meaning] : kEntries)
    lines.push_back(Line("  ").Add(Line(term, Style::kBold).Fitted(16)).Add(meaning));
  return lines;
}

}  // namespace recmeter::client
