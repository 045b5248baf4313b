#pragma once

// The command lines of the subcommands that read or manage runs.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "client/cli/commands/common_flags.h"

namespace recmeter::client {

inline void AddRun(CLI::App& app, std::string& run) {
  app.add_option("RUN", run, "The run's name")->required()->type_name("");
}

inline CLI::Option* AddEvaluation(CLI::App& app, std::optional<std::string>& evaluation, const std::string& help) {
  const auto store = [&evaluation](const std::string& name) { evaluation = name; };
  return app.add_option_function<std::string>("--evaluation", store, help)->type_name("NAME");
}

inline void AddGet(CLI::App& app, Action& chosen) {
  const auto [get, arguments] =
      AddCommand(app, "get", Get, "Show a run's metrics", "Example:\n  recmeter get k --metrics auc,ne --json", chosen);
  AddRun(get, arguments.run);
  CLI::Option* metrics =
      AddMetrics(get, arguments.query.metrics, "The metrics to show, such as ne,window.auc,slices (all of the run's)");
  CLI::Option* max_age = AddDuration(get, "--max-age", arguments.max_age, "Accept a snapshot this old (0s)");
  AddEvaluation(get, arguments.evaluation, "Show the latest sealed evaluation of this name instead")
      ->excludes(metrics, max_age);
  AddJson(get, arguments.json);
  AddServer(get, arguments.connection);
}

inline void AddWatch(CLI::App& app, Action& chosen) {
  const auto [watch, arguments] = AddCommand(app, "watch", Watch, "Follow runs in a live dashboard",
                                             "The arrows switch run and task, m the metric, ? lists all keys and q "
                                             "quits. Piped, it prints a line per change.\n\n"
                                             "Example:\n  recmeter watch dlrm-42 baseline --interval 2s",
                                             chosen);
  arguments.connection.timeout = absl::Seconds(10);
  watch.add_option("RUN", arguments.runs, "The runs to show, which need not exist yet (all)")->type_name("");
  const auto parse_interval = [&interval = arguments.interval](const std::string& text) {
    return ParseDuration(text, interval) && interval >= absl::Milliseconds(50) && interval <= absl::Hours(24);
  };
  AddParsed(watch, "--interval", "The time between polls (1s)", "a duration from 50ms to 24h, such as 2s",
            parse_interval)
      ->type_name("DURATION");
  watch.add_flag("--plain", arguments.plain, "Print lines even on a terminal");
  watch.add_flag("--once", arguments.once, "Print the lines of one poll, and exit");
  AddServers(watch, arguments.connection);
}

inline void AddStep(CLI::App& app, const std::string& name, std::optional<int64_t>& step, const std::string& help) {
  AddParsed(app, name, help, "a whole number such as 5000", [&step](const std::string& text) {
    return absl::SimpleAtoi(absl::StrReplaceAll(text, {{"_", ""}}), &step.emplace());
  })->type_name("STEP");
}

inline void AddHistory(CLI::App& app, Action& chosen) {
  const auto [history, arguments] =
      AddCommand(app, "history", History, "Show how a run's metrics have changed",
                 "Example:\n  recmeter history dlrm-42 --plot --task click --since 2h", chosen);
  HistoryQuery& query = arguments.query;
  AddRun(history, arguments.run);
  CLI::Option* plot = history.add_flag("--plot", arguments.plot, "Draw curves instead of a table");
  CLI::Option* csv = history.add_flag("--csv", arguments.csv, "Print CSV")->excludes(plot);
  history.add_flag("--json", arguments.json, "Print JSON")->excludes(plot, csv);
  AddRepeated(history, "--task", "NAME", arguments.tasks, "Only this task; may be repeated (all)");
  AddMetrics(history, query.metrics, "The metrics to show, such as auc,interval.ne (auc,ne; all in CSV and JSON)");
  history.add_flag("--parts", query.parts, "Show the intervals of each rank and slice")->excludes(plot);
  AddEvaluation(history, arguments.evaluation, "Show only the evaluations of this name, as the points");
  AddStep(history, "--min-step", query.min_step, "Only points from this step on");
  AddStep(history, "--max-step", query.max_step, "Only points up to this step");
  AddDuration(history, "--since", arguments.since, "Only points of this recent time, such as 2h");
  AddCount(history, "--points", query.max_points, "Thin the points evenly to this many (all)");
  AddServer(history, arguments.connection);
}

inline void AddStepRange(CLI::App& app, const std::string& name, std::optional<v1::StepRange>& range,
                         const std::string& help) {
  const auto parse = [&range](const std::string& text) {
    const std::vector<std::string> ends = absl::StrSplit(absl::StrReplaceAll(text, {{"_", ""}}), ':');
    int64_t first = 0;
    int64_t last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last))
      return false;
    range.emplace().set_first(first);
    range->set_last(last);
    return first <= last;
  };
  AddParsed(app, name, help, "a first and a last step, such as 500:520", parse)->type_name("FIRST:LAST");
}

inline void AddExplain(CLI::App& app, Action& chosen) {
  const auto [explain, arguments] =
      AddCommand(app, "explain", Explain, "Say which ranks and slices moved a run's NE or calibration",
                 "Example:\n  recmeter explain dlrm-42 --steps 500:520", chosen);
  AddRun(explain, arguments.run);
  AddStepRange(explain, "--steps", arguments.steps, "The steps to explain (each task's worst spike)");
  AddStepRange(explain, "--baseline", arguments.baseline_steps, "The steps to compare them with (those just before)");
  AddRepeated(explain, "--task", "NAME", arguments.tasks, "Only this task; may be repeated (all)");
  AddJson(explain, arguments.json);
  AddServer(explain, arguments.connection);
}

inline void AddCatalogue(CLI::App& app, Action& chosen) {
  const auto [metrics, arguments] =
      AddCommand(app, "metrics", Metrics, "List the metrics that a task can select; needs no running daemon",
                 "`eval` and `send` take them as in --metrics default,precision:threshold=0.75\n\nExample:\n  "
                 "recmeter metrics --json",
                 chosen);
  arguments.connection.address.clear();
  AddJson(metrics, arguments.json);
  AddServer(metrics, arguments.connection, "Ask the daemon at HOST:PORT or unix:PATH");
}

inline void AddCurves(CLI::App& app, Action& chosen) {
  const auto [curves, arguments] = AddCommand(
      app, "curves", Curves, "Draw the ROC, precision-recall and calibration curves of a window or an evaluation",
      "Example:\n  recmeter curves dlrm-42 --task click --buckets 20", chosen);
  AddRun(curves, arguments.run);
  AddRepeated(curves, "--task", "NAME", arguments.tasks, "Only this task; may be repeated (all that have curves)");
  AddCount(curves, "--buckets", arguments.buckets, "Cut the scores into this many of equal weight, up to 10000 (100)");
  AddEvaluation(curves, arguments.evaluation, "Draw the latest sealed evaluation of this name instead");
  AddJson(curves, arguments.json);
  AddServer(curves, arguments.connection);
}

inline void AddCompare(CLI::App& app, Action& chosen) {
  const auto [compare, arguments] =
      AddCommand(app, "compare", Compare, "Compare two tasks of a run, or two runs",
                 "Two tasks that score the same rows get the paired difference in AUC and NE, with a 95% interval.\n"
                 "So do two runs' evaluations, joined by example id, overall and by slice.\n"
                 "Without --evaluation, two runs get their recorded values side by side, at equal steps.\n\n"
                 "Example:\n  recmeter compare k --task old --task new\n  recmeter compare baseline dlrm-42 "
                 "--evaluation valid\n  recmeter compare baseline dlrm-42 --task click",
                 chosen);
  AddRun(compare, arguments.run);
  const auto store = [&other_run = arguments.other_run](const std::string& name) { other_run = name; };
  compare.add_option_function<std::string>("OTHER_RUN", store, "A second run")->type_name("");
  AddRepeated(compare, "--task", "NAME", arguments.tasks,
              "One run: A, and then B (its only two). Two runs: only this task (all)");
  AddMetrics(compare, arguments.query.metrics, "Two runs: the metrics to show (window.auc,window.ne; all in JSON)");
  AddCount(compare, "--points", arguments.query.max_points, "Two runs: thin the steps to this many (10; all in JSON)");
  AddEvaluation(compare, arguments.evaluation, "Compare over the latest sealed evaluation of this name");
  AddJson(compare, arguments.json);
  AddServer(compare, arguments.connection);
}

inline void AddCheck(CLI::App& app, Action& chosen) {
  const auto [check, arguments] = AddCommand(
      app, "check", Check, "Test a run's values, for scripts",
      "A condition compares TASK.window.METRIC, TASK.lifetime.METRIC, TASK.invalid_rows, rows, window_rows,\n"
      "dropped_rows, refused_rows or late_rows with a number. Without TASK. it is about every task.\n"
      "With --baseline it may also compare TASK.auc.low or TASK.ne.high: the ends of the 95% interval of RUN less\n"
      "the baseline. Likewise .difference, .standard_error, .a and .b, and ids.shared, .only_a, .only_b and "
      ".differing.\n"
      "Exit codes: 0 all hold, 5 one is false, 6 a value is undefined, incomplete or stale,\n"
      "4 no such run, task or metric, 3 no daemon, 2 a mistake on the command line, 1 another failure.\n\n"
      "Example:\n  recmeter check dlrm-42 'click.window.auc >= 0.72' 'dropped_rows == 0'\n"
      "  recmeter check dlrm-42 --baseline dlrm-41 --evaluation valid 'auc.low > -0.001'",
      chosen);
  AddRun(check, arguments.run);
  const auto parse = [&conditions = arguments.conditions](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const absl::StatusOr<Condition> condition = Condition::Parse(text);
      if (!condition.ok()) throw CLI::ValidationError(std::string(condition.status().message()));
      conditions.push_back(*condition);
    }
  };
  check.add_option_function<std::vector<std::string>>("CONDITION", parse, "Each in quotes; all must hold")
      ->required()
      ->type_name("");
  AddDuration(check, "--max-idle", arguments.max_idle,
              "Values are stale this long after the last batch; inf is never (10m)");
  check.add_flag("--allow-incomplete", arguments.allow_incomplete, "Judge values that lack rows or ranks too");
  CLI::Option* evaluation =
      AddEvaluation(check, arguments.evaluation, "Test the latest sealed evaluation of this name instead");
  const auto store = [&baseline = arguments.baseline](const std::string& name) { baseline = name; };
  check.add_option_function<std::string>("--baseline", store, "Join it by example id with that of this run")
      ->needs(evaluation)
      ->type_name("RUN");
  AddServer(check, arguments.connection);
}

inline void AddReset(CLI::App& app, Action& chosen) {
  const auto [reset, arguments] =
      AddCommand(app, "reset", Reset, "Empty a run and keep its configuration", "Example:\n  recmeter reset k", chosen);
  AddRun(reset, arguments.run);
  AddServer(reset, arguments.connection);
}

inline void AddHealth(CLI::App& app, Action& chosen) {
  const auto [health, arguments] =
      AddCommand(app, "health", Health, "Exit with 0 only if the daemon is serving",
                 "Example:\n  recmeter health --server 127.0.0.1:50551 --timeout 2s", chosen);
  arguments.connection.timeout = absl::Seconds(5);
  AddServer(health, arguments.connection);
}

}  // namespace recmeter::client
