#include "client/cli/watch/selection.h"

#include <algorithm>
#include <tuple>

namespace recmeter::client {
namespace {

template <typename Item>
const Item& Moved(const std::vector<Item>& items, ptrdiff_t from, int steps) {
  const ptrdiff_t count = std::ssize(items);
  return items[((from + steps) % count + count) % count];
}

}  // namespace

Scene Selection::SceneOf(const Fleet& fleet, absl::Time now) {
  Scene scene{.now = now, .interval = interval_};
  for (const auto& server : fleet) {
    if (!server->is_list()) scene.servers.push_back(server->address);
    for (const RunView& run : server->runs) scene.runs.push_back(&run);
  }
  std::ranges::sort(scene.runs, {}, [&](const RunView* run) {
    return std::tuple(std::ranges::find(wanted_, run->name), std::string_view(run->name),
                      std::string_view(run->server));
  });
  if (scene.runs.empty()) return scene;
  scene.run = ChooseRun(scene);
  if (run_.empty() && std::ranges::all_of(fleet, [](const auto& server) { return server->polled; })) MoveRun(scene, 0);

  const Reading* reading = scene.run->Shown();
  if (reading == nullptr || reading->tasks.empty()) return scene;
  scene.task = reading->Find(task_);
  if (scene.task == nullptr) scene.task = &reading->tasks.front();
  scene.metrics = scene.task->Metrics();
  std::erase(scene.metrics, "auc_error_bound");
  std::rotate(scene.metrics.begin(), std::ranges::find(scene.metrics, metric_), scene.metrics.end());
  return scene;
}

// Failing the chosen one: the first that was named, the first that is getting rows, or the one that had them last.
const RunView* Selection::ChooseRun(const Scene& scene) const {
  for (const RunView* run : scene.runs) {
    if (run->name == run_ && run->server == server_) return run;
  }
  if (!wanted_.empty()) return scene.runs.front();
  for (const RunView* run : scene.runs) {
    const RunStatus state = StateOf(*run, scene.now, interval_);
    if (state == RunStatus::kLive || state == RunStatus::kLagging) return run;
  }
  return std::ranges::max(scene.runs, {}, &RunView::last_batch);
}

void Selection::MoveRun(const Scene& scene, int steps) {
  if (scene.runs.empty()) return;
  const RunView* run = Moved(scene.runs, std::ranges::find(scene.runs, scene.run) - scene.runs.begin(), steps);
  server_ = run->server;
  run_ = run->name;
}

void Selection::MoveTask(const Scene& scene, int steps) {
  if (scene.task == nullptr) return;
  const std::vector<TaskReading>& tasks = scene.run->Shown()->tasks;
  task_ = Moved(tasks, scene.task - tasks.data(), steps).name;
}

void Selection::MoveMetric(const Scene& scene, int steps) {
  if (!scene.metrics.empty()) metric_ = Moved(scene.metrics, 0, steps);
}

}  // namespace recmeter::client
