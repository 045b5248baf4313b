#pragma once

// The command lines of `metrics`, `curves` and `compare`.

#include <string>

#include "client/cli/commands/run_flags.h"

namespace recmeter::client {

inline void AddCatalogue(CLI::App& app, Action& chosen) {
  const auto [metrics, arguments] =
      AddRunCommand(app, "metrics", Metrics, "List the metrics that a task can select; needs no running daemon",
                    "`eval` and `send` take them as in --metrics default,precision:threshold=0.75\n\nExample:\n  "
                    "recmeter metrics --json",
                    chosen);
  arguments.connection.address.clear();
  AddJson(metrics, arguments.json);
  metrics
      .add_option("--server", arguments.connection.address, "Ask the daemon at HOST:PORT or unix:PATH (a private one)")
      ->type_name("ADDRESS");
  AddTimeout(metrics, arguments.connection);
  AddCredentials(metrics, arguments.connection);
}

inline void AddCurves(CLI::App& app, Action& chosen) {
  const auto [curves, arguments] =
      AddRunCommand(app, "curves", Curves, "Draw the ROC, precision-recall and calibration curves of a run's window",
                    "Example:\n  recmeter curves dlrm-42 --task click --buckets 20", chosen);
  AddRun(curves, arguments.run);
  AddTasks(curves, arguments.tasks, "Only this task; may be repeated (all that have curves)");
  AddCount(curves, "--buckets", arguments.buckets, "Cut the scores into this many of equal weight, up to 10000 (100)");
  AddJson(curves, arguments.json);
  AddServer(curves, arguments.connection);
}

inline void AddCompare(CLI::App& app, Action& chosen) {
  const auto [compare, arguments] = AddRunCommand(
      app, "compare", Compare, "Compare two tasks of a run, or two runs",
      "Two tasks that score the same rows get the paired difference in AUC and NE, with a 95% interval.\n"
      "Two runs get their recorded values side by side, at equal steps.\n\n"
      "Example:\n  recmeter compare k --task old --task new\n  recmeter compare baseline dlrm-42 --task click",
      chosen);
  AddRun(compare, arguments.run);
  const auto store = [&other_run = arguments.other_run](const std::string& name) { other_run = name; };
  compare.add_option_function<std::string>("OTHER_RUN", store, "A second run")->type_name("");
  AddTasks(compare, arguments.tasks, "One run: A, and then B (its only two). Two runs: only this task (all)");
  AddMetrics(compare, arguments.query.metrics, "Two runs: the metrics to show (window.auc,window.ne; all in JSON)");
  AddCount(compare, "--points", arguments.query.max_points, "Two runs: thin the steps to this many (10; all in JSON)");
  AddJson(compare, arguments.json);
  AddServer(compare, arguments.connection);
}

}  // namespace recmeter::client
