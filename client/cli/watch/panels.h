#pragma once

// The parts of the dashboard. Each is at most as high as it is told, and may be too wide.

#include <functional>
#include <string>
#include <vector>

#include "client/cli/draw/line.h"
#include "client/cli/watch/views.h"

namespace recmeter::client {

// What one frame is about.
struct Scene {
  bool SeveralServers() const { return servers.size() > 1; }

  absl::Time now;
  absl::Duration interval;
  std::vector<std::string> servers = {};  // The addresses of all, with runs or without.
  std::vector<const RunView*> runs;
  // Null only if there are no runs.
  const RunView* run = nullptr;
  // Null unless `run` has a reading.
  const TaskReading* task = nullptr;
  // The task's, from the chosen one on.
  std::vector<std::string> metrics;
};

// In notices.cc: what the dashboard says about itself and its daemons.
Line TitleBar(const Fleet& fleet, const Scene& scene, int width);
// A line for each kind of trouble: daemons that are down, wanted runs that are missing, and reads that fail.
Lines Alerts(const Fleet& fleet, const std::vector<std::string>& wanted, const Scene& scene, int width);
// Why there is no run to show, and what to do about it.
Lines WaitingPage(const Fleet& fleet, const std::vector<std::string>& wanted, int width);
Lines HelpPage();

// In run_panels.cc. Those after the first two need a reading.
Lines RunsPanel(const Scene& scene, Size size);
Line RunRule(const Scene& scene, int width);
Line RanksSummary(const Scene& scene);
Line RowsSummary(const Scene& scene, int width);
// Those that lag come first. `page` is brought into range.
Lines RanksPanel(const Scene& scene, Size size, int& page);

// In task_panels.cc. They need a task.
Lines TasksPanel(const Scene& scene, Size size);
Lines ValuesPanel(const Scene& scene, Size size);
// An empty `scope` means the window and the lifetime. `share` is as for CurvesOf.
Lines CurvesPanel(const Scene& scene, Size size, std::string_view scope, double share);
// As many of the scene's metrics as have room.
Lines PlotsPanel(const Scene& scene, Size size, const std::function<Plot(const std::string& metric)>& plot_of);
Line EvaluationsSummary(const Scene& scene);
Lines EvaluationsPanel(const Scene& scene, Size size);

}  // namespace recmeter::client
