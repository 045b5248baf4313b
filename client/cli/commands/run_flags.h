#pragma once

// The command lines of the subcommands that read or manage runs. Each keeps its own arguments, in its action.

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/common_flags.h"

namespace recmeter::client {

template <typename Parsed>
struct Subcommand {
  CLI::App& app;
  Parsed& arguments;  // They live as long as `app`.
};

// `command` returns an exit code, or text to print.
template <typename Result, typename Parsed>
Subcommand<Parsed> AddRunCommand(CLI::App& app, const std::string& name, Result (*command)(const Parsed&),
                                 const std::string& help, const std::string& footer, Action& chosen) {
  const auto arguments = std::make_shared<Parsed>();
  // Not CLI11's envname, which cannot express that --token-file beats RECMETER_TOKEN.
  arguments->connection = ConnectionOptions::FromEnvironment();
  const Action action = [command, arguments] {
    if constexpr (std::is_same_v<Result, ExitCode>) {
      return command(*arguments);
    } else {
      return Printing(command, *arguments)();
    }
  };
  return {AddCommand(app, name, help, footer, chosen, action), *arguments};
}

inline void AddRun(CLI::App& app, std::string& run) {
  app.add_option("RUN", run, "The run's name")->required()->type_name("");
}

inline CLI::Option* AddEvaluation(CLI::App& app, std::optional<std::string>& evaluation, const std::string& help) {
  const auto store = [&evaluation](const std::string& name) { evaluation = name; };
  return app.add_option_function<std::string>("--evaluation", store, help)->type_name("NAME");
}

inline void AddTasks(CLI::App& app, std::vector<std::string>& tasks, const std::string& help) {
  app.add_option("--task", tasks, help)->allow_extra_args(false)->type_name("NAME");
}

inline void AddCount(CLI::App& app, const std::string& name, uint32_t& count, const std::string& help) {
  AddParsed(app, name, help, "a positive whole number such as 20", [&count](const std::string& text) {
    return absl::SimpleAtoi(text, &count) && count > 0;
  })->type_name("COUNT");
}

inline void AddGet(CLI::App& app, Action& chosen) {
  const auto [get, arguments] = AddRunCommand(app, "get", Get, "Show a run's metrics",
                                              "Example:\n  recmeter get k --metrics auc,ne --json", chosen);
  AddRun(get, arguments.run);
  CLI::Option* metrics =
      AddMetrics(get, arguments.metrics, "The metrics to show, such as ne,window.auc,slices (all of the run's)");
  CLI::Option* max_age = AddDuration(get, "--max-age", arguments.max_age, "Accept a snapshot this old (0s)");
  AddEvaluation(get, arguments.evaluation, "Show the latest sealed evaluation of this name instead")
      ->excludes(metrics, max_age);
  AddJson(get, arguments.json);
  AddServer(get, arguments.connection);
}

inline void AddList(CLI::App& app, Action& chosen) {
  const auto [list, arguments] =
      AddRunCommand(app, "list", List, "List the runs of one daemon or several",
                    "Example:\n  recmeter list --server metrics-0:50551,metrics-1:50551", chosen);
  arguments.connection.timeout = absl::Seconds(10);
  AddJson(list, arguments.json);
  AddServers(list, arguments.connection);
}

inline void AddWatch(CLI::App& app, Action& chosen) {
  const auto [watch, arguments] = AddRunCommand(app, "watch", Watch, "Follow runs in a live dashboard",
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
      AddRunCommand(app, "history", History, "Show how a run's metrics have changed",
                    "Example:\n  recmeter history dlrm-42 --plot --task click --since 2h", chosen);
  HistoryQuery& query = arguments.query;
  AddRun(history, arguments.run);
  CLI::Option* plot = history.add_flag("--plot", arguments.plot, "Draw curves instead of a table");
  CLI::Option* csv = history.add_flag("--csv", arguments.csv, "Print CSV")->excludes(plot);
  history.add_flag("--json", arguments.json, "Print JSON")->excludes(plot, csv);
  AddTasks(history, arguments.tasks, "Only this task; may be repeated (all)");
  AddMetrics(history, query.metrics, "The metrics to show, such as ne,window.auc (auc,ne; all in CSV and JSON)");
  AddStep(history, "--min-step", query.min_step, "Only points from this step on");
  AddStep(history, "--max-step", query.max_step, "Only points up to this step");
  AddDuration(history, "--since", arguments.since, "Only points of this recent time, such as 2h");
  AddCount(history, "--points", query.max_points, "Thin the points evenly to this many (all)");
  AddServer(history, arguments.connection);
}

inline void AddCheck(CLI::App& app, Action& chosen) {
  const auto [check, arguments] = AddRunCommand(
      app, "check", Check, "Test a run's values, for scripts",
      "A condition compares TASK.window.METRIC, TASK.lifetime.METRIC, TASK.invalid_rows, rows, window_rows,\n"
      "dropped_rows or refused_rows with a number. Without TASK. it is about every task.\n"
      "Exit codes: 0 all hold, 5 one is false, 6 a value is undefined, incomplete or stale,\n"
      "4 no such run, task or metric, 3 no daemon, 2 a mistake on the command line, 1 another failure.\n\n"
      "Example:\n  recmeter check dlrm-42 'click.window.auc >= 0.72' 'dropped_rows == 0'",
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
  AddEvaluation(check, arguments.evaluation, "Test the latest sealed evaluation of this name instead");
  AddServer(check, arguments.connection);
}

inline void AddResetAndDelete(CLI::App& app, Action& chosen) {
  for (const auto& [command, arguments] : {AddRunCommand(app, "reset", Reset, "Empty a run and keep its configuration",
                                                         "Example:\n  recmeter reset k", chosen),
                                           AddRunCommand(app, "delete", Delete, "Remove a run and free its memory",
                                                         "Example:\n  recmeter delete k", chosen)}) {
    AddRun(command, arguments.run);
    AddServer(command, arguments.connection);
  }
}

inline void AddHealth(CLI::App& app, Action& chosen) {
  const auto [health, arguments] =
      AddRunCommand(app, "health", Health, "Exit with 0 only if the daemon is serving",
                    "Example:\n  recmeter health --server 127.0.0.1:50551 --timeout 2s", chosen);
  arguments.connection.timeout = absl::Seconds(5);
  AddServer(health, arguments.connection);
}

}  // namespace recmeter::client
