#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/draw/grid.h"
#include "client/cli/report/words.h"
#include "client/cli/watch/panels.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

using Kind = Grid::Kind;

constexpr absl::Duration kAgeWorthShowing = absl::Seconds(2);

Grid::Cell Status(const Scene& scene, const RunView& run) {
  const RunStatus state = StateOf(run, scene.now, scene.interval);
  const std::string name = NameOf(state);
  switch (state) {
    case RunStatus::kLive:
      return {"● " + name, Style::kGood};
    case RunStatus::kLagging:
      return {"● " + name, Style::kWarning};
    case RunStatus::kIdle:
      return {name + " " + RoughDuration(scene.now - run.last_batch.value_or(scene.now)), Style::kWarning};
    case RunStatus::kStale:
      return {run.reading ? name + " " + RoughDuration(scene.now - run.confirmed) : name, Style::kBad};
    case RunStatus::kDamaged:
      return {name, Style::kBad};
    default:
      return {name, Style::kDim};
  }
}

// Empty if the run's values are whole.
Grid::Cell GapsMark(const RunView& run) {
  if (run.reading == nullptr || Gaps(*run.reading, kLifetime).empty()) return {};
  if (Gaps(*run.reading, kWindow).empty()) return {"had gaps", Style::kWarning};
  return {"incomplete", Style::kBad};
}

// The scene's task if the run has one of that name, so that runs can be compared.
const TaskReading* ComparableTask(const Scene& scene, const RunView& run) {
  const Reading* reading = run.Shown();
  if (reading == nullptr || reading->tasks.empty()) return nullptr;
  const TaskReading* same = scene.task == nullptr ? nullptr : reading->Find(scene.task->name);
  return same != nullptr ? same : &reading->tasks.front();
}

using AddressPart = std::string (*)(const std::string&);

// The first part of an address that tells all the servers apart: the machine's name, the host, the port or socket's
// file, or else the whole.
AddressPart TellingPart(const std::vector<std::string>& servers) {
  const AddressPart parts[] = {
      [](const std::string& address) {
        const bool numeric = address.find_first_not_of("0123456789.:") == std::string::npos || address[0] == '[';
        return address.substr(0, numeric ? address.rfind(':') : address.find_first_of(".:"));
      },
      [](const std::string& address) { return address.substr(0, address.rfind(':')); },
      [](const std::string& address) {
        const size_t start = address.find_last_of(":/");
        return start == std::string::npos ? address : address.substr(start);
      },
  };
  for (const AddressPart part : parts) {
    std::set<std::string> names;
    for (const std::string& server : servers) names.insert(part(server));
    if (names.size() == servers.size()) return part;
  }
  return [](const std::string& address) { return address; };
}

Line Loss(const char* name, int64_t rows, int64_t all_rows) {
  Line line(" · ", Style::kDim);
  if (rows == 0) return line.Add(absl::StrCat("0 ", name), Style::kDim);
  const double percent = 100 * static_cast<double>(rows) / static_cast<double>(std::max(all_rows, rows));
  const std::string count = rows < 100'000 ? WithCommas(rows) : RoughCount(static_cast<double>(rows));
  return line.Add(absl::StrCat(count, " ", name, percent < 0.05 ? "" : absl::StrFormat(" (%.1f%%)", percent)),
                  Style::kWarning);
}

}  // namespace

Lines RunsPanel(const Scene& scene, Size size) {
  const std::vector<std::string> metrics(scene.metrics.begin(),
                                         scene.metrics.begin() + std::min<int>(scene.metrics.size(), 2));
  const AddressPart short_name = TellingPart(scene.servers);
  const bool any_gaps =
      std::ranges::any_of(scene.runs, [](const RunView* run) { return !GapsMark(*run).text.empty(); });
  Grid grid;
  grid.AddColumn({"run", Kind::kName});
  if (scene.SeveralServers()) grid.AddColumn({"server", Kind::kName, 1});
  grid.AddColumn({"status", Kind::kText, 0, 11});
  if (any_gaps) grid.AddColumn({"", Kind::kText});
  grid.AddColumn({"step", Kind::kNumber, 6, 6});
  grid.AddColumn({"rows", Kind::kNumber, 7, 5});
  grid.AddColumn({"rows/s", Kind::kNumber, 3});
  grid.AddColumn({"task", Kind::kName, 4});
  for (const std::string& metric : metrics) grid.AddColumn({metric, Kind::kNumber, metric == metrics[0] ? 2 : 5, 6});

  for (const RunView* run : scene.runs) {
    const Reading* reading = run->Shown();
    const TaskReading* task = ComparableTask(scene, *run);
    std::vector<Grid::Cell> cells = {{run->name, run == scene.run ? Style::kBold : Style::kPlain}};
    if (scene.SeveralServers()) {
      const bool is_spread = std::ranges::count(scene.servers, run->server) == 0;
      cells.push_back({is_spread ? "several" : short_name(run->server), Style::kDim});
    }
    cells.push_back(Status(scene, *run));
    if (any_gaps) cells.push_back(GapsMark(*run));
    cells.push_back({reading != nullptr && reading->step ? WithCommas(*reading->step) : "-"});
    cells.push_back({reading != nullptr ? RoughCount(static_cast<double>(reading->rows)) : "-"});
    cells.push_back({run->rows_per_second ? RoughCount(*run->rows_per_second) : "-"});
    cells.push_back({task != nullptr ? task->name : "-", Style::kDim});
    for (const std::string& metric : metrics) {
      const Value* value = task != nullptr ? task->Find(kWindow, metric) : nullptr;
      cells.push_back({value != nullptr && value->number ? NumberText(*value, 4) : "-"});
    }
    grid.AddRow(std::move(cells), run == scene.run);
  }
  return grid.Draw(size.width, size.height - 1,
                   static_cast<int>(std::ranges::find(scene.runs, scene.run) - scene.runs.begin()));
}

Line RunRule(const Scene& scene, int width) {
  const RunView& run = *scene.run;
  Line right;
  const bool stale = StateOf(run, scene.now, scene.interval) == RunStatus::kStale;
  if (run.reading != nullptr) {
    const absl::Duration age = scene.now - run.confirmed + run.reading->age;
    if (stale || age >= kAgeWorthShowing) {
      right.Add(" values are " + RoughDuration(age) + " old ", stale ? Style::kBad : Style::kDim);
    }
  }
  if (run.last_batch && !stale && run.reading != nullptr) {
    // As of the last poll, and without tenths, which would flicker.
    const absl::Duration idle = run.confirmed - *run.last_batch;
    right.Add(right.width() > 0 ? "· " : " ", Style::kDim);
    right.Add("last batch " + (idle < absl::Seconds(1) ? "<1s" : RoughDuration(idle)) + " ago ", Style::kDim);
  }
  right.Add("──", Style::kDim);

  Line left("─ ", Style::kDim);
  left.Add(Abbreviated(run.name, width - right.width() - 4), Style::kBold).Add(" ");
  std::vector<std::string> details = {"window " + RoughCount(static_cast<double>(run.window_size)), run.backend};
  if (run.reading != nullptr && run.reading->window_rows < run.window_size) {
    absl::StrAppend(&details[0], ", ", 100 * run.reading->window_rows / run.window_size, "% full");
  }
  if (run.reading != nullptr && run.reading->attempt > 1)
    details.push_back(absl::StrCat("attempt ", run.reading->attempt));
  if (scene.SeveralServers()) details.insert(details.begin(), run.server);
  for (const std::string& detail : details) {
    const Line more("· " + detail + " ", Style::kDim);
    if (left.width() + more.width() + right.width() < width) left.Add(more);
  }
  return Spread(left, right, width, "─");
}

Line RanksSummary(const Scene& scene) {
  const Reading& reading = *scene.run->reading;
  Line line("ranks  ", Style::kDim);
  if (reading.world_size == 0) return line.Add("none; its rows come without steps", Style::kDim);
  const std::vector<Laggard> laggards = Laggards(*scene.run);
  const std::string of_all = " of " + WithCommas(reading.world_size);
  if (laggards.empty()) {
    const int64_t closed = std::ranges::count(reading.ranks, true, &v1::RankState::closed);
    if (closed < reading.world_size) line.Add(WithCommas(reading.world_size - closed) + of_all + " keeping up");
    if (closed > 0) line.Add((closed < reading.world_size ? ", " : "") + WithCommas(closed) + of_all + " closed");
    return line;
  }
  line.Add(WithCommas(std::ssize(laggards)) + of_all + " lagging: ", Style::kWarning);
  constexpr size_t kMostNamed = 8;
  for (size_t index = 0; index < std::min(laggards.size(), kMostNamed); ++index) {
    line.Add(absl::StrCat(index > 0 ? "; " : "", "rank ", laggards[index].rank, " ", laggards[index].complaint));
  }
  return line;
}

Line RowsSummary(const Scene& scene, int width) {
  const Reading& reading = *scene.run->Shown();
  int64_t invalid = 0;
  for (const TaskReading& task : reading.tasks) invalid = std::max(invalid, task.invalid_rows);
  const int64_t submitted = reading.rows + reading.dropped_rows + reading.refused_rows;
  Line losses = Loss("invalid", invalid, reading.rows);
  losses.Add(Loss("dropped", reading.dropped_rows, submitted)).Add(Loss("refused", reading.refused_rows, submitted));
  if (reading.late_rows > 0) losses.Add(Loss("late", reading.late_rows, reading.rows));
  const Line exact = Line("rows   ", Style::kDim).Add(WithCommas(reading.rows)).Add(losses);
  if (exact.width() <= width) return exact;
  return Line("rows   ", Style::kDim).Add(RoughCount(static_cast<double>(reading.rows))).Add(losses);
}

Lines RanksPanel(const Scene& scene, Size size, int& page) {
  const Reading& reading = *scene.run->reading;
  Grid grid;
  for (const char* heading : {"rank", "step", "rows", "dropped", "idle"})
    grid.AddColumn({heading, Kind::kNumber, 0, 5});
  grid.AddColumn({"state", Kind::kName});
  std::map<uint32_t, const v1::RankState*> unlisted;
  for (const v1::RankState& rank : reading.ranks) unlisted[rank.rank()] = &rank;
  const auto add = [&](const v1::RankState& rank, const Grid::Cell& state) {
    grid.AddRow({{absl::StrCat(rank.rank())},
                 {rank.has_step() ? WithCommas(rank.step()) : "-"},
                 {WithCommas(rank.rows())},
                 {WithCommas(rank.dropped_rows()), rank.dropped_rows() > 0 ? Style::kWarning : Style::kDim},
                 {RoughDuration(FromProto(rank.idle()))},
                 state});
  };
  for (const Laggard& laggard : Laggards(*scene.run)) {
    const Grid::Cell state = {laggard.complaint, Style::kWarning};
    if (const auto joined = unlisted.extract(laggard.rank)) {
      add(*joined.mapped(), state);
    } else {
      grid.AddRow({{absl::StrCat(laggard.rank)}, {"-"}, {"-"}, {"-"}, {"-"}, state});
    }
  }
  for (const auto& [number, rank] : unlisted) {
    add(*rank, rank->closed() ? Grid::Cell{"closed", Style::kDim} : Grid::Cell{"keeps up", Style::kGood});
  }
  const int rows = std::max(size.height - 1, 1);
  page = std::clamp(page, 0, std::max(static_cast<int>(reading.world_size) - 1, 0) / rows);
  return grid.Draw(size.width, rows, page * rows + rows / 2);
}

}  // namespace recmeter::client
