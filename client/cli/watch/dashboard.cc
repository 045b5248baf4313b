#include "client/cli/watch/dashboard.h"

#include <algorithm>

#include "client/cli/draw/plot.h"

namespace recmeter::client {
namespace {

constexpr const char* kScopes[] = {"", kWindow, kLifetime, kInterval};

struct Zoom {
  double share;
  const char* name;
};
constexpr Zoom kZooms[] = {{1, "zoom"}, {0.5, "last 50%"}, {0.1, "last 10%"}};

void Append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

int Height(const Lines& lines) { return static_cast<int>(lines.size()); }

}  // namespace

bool Dashboard::Press(Key key, const Fleet& fleet, absl::Time now) {
  const Scene scene = selection_.SceneOf(fleet, now);
  const auto toggle = [this](Page page) { page_ = page_ == page ? Page::kCurves : page; };
  if (key == kDown || key == 'j') selection_.MoveRun(scene, 1);
  if (key == kUp || key == 'k') selection_.MoveRun(scene, -1);
  if (key == kRight || key == 'l' || key == '\t') selection_.MoveTask(scene, 1);
  if (key == kLeft || key == 'h' || key == kBackTab) selection_.MoveTask(scene, -1);
  if (key == 'm' || key == 'M') selection_.MoveMetric(scene, key == 'm' ? 1 : -1);
  if (key == 's') scope_ = (scope_ + 1) % std::size(kScopes);
  if (key == 'z') zoom_ = (zoom_ + 1) % std::size(kZooms);
  if (key == 'v') toggle(Page::kValues);
  if (key == 'e') toggle(Page::kEvaluations);
  if (key == 'r') toggle(Page::kRanks);
  if (key == '?') toggle(Page::kHelp);
  if (key == kEscape) page_ = Page::kCurves;
  if (key == ' ' || key == 'b') ranks_page_ += key == ' ' ? 1 : -1;
  if (page_ != Page::kRanks) ranks_page_ = 0;
  return key != 'q' && key != 'Q';
}

Dashboard::Frame Dashboard::Draw(const Fleet& fleet, absl::Time now, Size size) {
  const Scene scene = selection_.SceneOf(fleet, now);
  Lines lines = {TitleBar(fleet, scene, size.width)};
  if (page_ == Page::kHelp) {
    Append(lines, HelpPage());
  } else if (scene.run == nullptr) {
    Append(lines, WaitingPage(fleet, selection_.wanted(), size.width));
  } else {
    Append(lines, Alerts(fleet, selection_.wanted(), scene, size.width));
    Append(lines, DrawRuns(scene, {size.width, size.height - 1 - Height(lines)}));
  }
  lines.resize(size.height - 1);
  lines.push_back(DrawKeys(scene, size.width));
  for (Line& line : lines) line = line.Fitted(size.width);
  return {.lines = std::move(lines), .focus = scene.run};
}

Lines Dashboard::DrawRuns(const Scene& scene, Size size) {
  // Each list may have about a fifth of the height, and what the other leaves.
  const int list_rows = std::max(2 * size.height / 5 - 1, 2);
  const int tasks = scene.task == nullptr ? 0 : static_cast<int>(scene.run->Shown()->tasks.size());
  Lines lines = RunsPanel(scene, {size.width, 1 + list_rows - std::min(tasks, list_rows / 2)});
  const int task_rows = list_rows - (Height(lines) - 1);
  lines.push_back(RunRule(scene, size.width));
  if (scene.task == nullptr || scene.run->damaged) {
    Append(lines, Wrapped(std::string(scene.run->error.message()), Style::kBad, size.width));
    return lines;
  }
  Append(lines, TasksPanel(scene, {size.width, 1 + task_rows}));

  Lines summary = {RanksSummary(scene), RowsSummary(scene, size.width)};
  if (!scene.run->evaluations.empty()) summary.insert(summary.begin(), EvaluationsSummary(scene));
  int room = size.height - Height(lines) - Height(summary);
  constexpr int kRoomForAGap = 11;
  if (room >= kRoomForAGap) {
    lines.emplace_back();
    --room;
  }
  if (room > 0) {
    Lines page = DrawPage(scene, {size.width, room});
    page.resize(room);
    Append(lines, page);
  }
  Append(lines, summary);
  return lines;
}

Lines Dashboard::DrawPage(const Scene& scene, Size size) {
  if (page_ == Page::kRanks) return RanksPanel(scene, size, ranks_page_);
  if (page_ == Page::kValues || size.height < kLeastPlotSize.height) return ValuesPanel(scene, size);
  if (page_ == Page::kEvaluations || scene.run->OnlyEvaluates()) return EvaluationsPanel(scene, size);
  return CurvesPanel(scene, size, kScopes[scope_], kZooms[zoom_].share);
}

Line Dashboard::DrawKeys(const Scene& scene, int width) const {
  struct Hint {
    const char* keys;
    const char* meaning;
    bool active = false;
  };
  std::vector<Hint> hints = {{"↑↓", "run"}, {"←→", "task"}, {"m", "metric"}};
  if (page_ == Page::kCurves) {
    hints.push_back({"s", scope_ > 0 ? kScopes[scope_] : "scope", scope_ > 0});
    hints.push_back({"z", kZooms[zoom_].name, zoom_ > 0});
  }
  if (scene.run != nullptr && !scene.run->evaluations.empty())
    hints.push_back({"e", "evals", page_ == Page::kEvaluations});
  hints.push_back({"v", "values", page_ == Page::kValues});
  hints.push_back({"r", "ranks", page_ == Page::kRanks});
  if (page_ == Page::kRanks) hints.push_back({"space", "more"});
  const auto draw = [](const Hint& hint) {
    return Line(hint.keys, Style::kBold).Add(" ").Add(hint.meaning, hint.active ? Style::kFirst : Style::kDim);
  };
  const Line right = draw({"?", "help", page_ == Page::kHelp}).Add("  ").Add(draw({"q", "quit"}));
  Line left;
  for (const Hint& hint : hints) {
    if (left.width() + draw(hint).width() + 2 + right.width() >= width) break;
    left.Add(draw(hint)).Add("  ");
  }
  return right.width() < width ? Spread(left, right, width) : draw({"q", "quit"});
}

}  // namespace recmeter::client
