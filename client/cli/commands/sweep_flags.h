#pragma once

// The command lines of the subcommands that take several runs.

#include <string>
#include <vector>

#include "client/cli/commands/common_flags.h"

namespace recmeter::client {

inline void AddTags(CLI::App& app, std::vector<v1::Tag>& tags, const std::string& help) {
  const auto parse = [&tags](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::string name = text.substr(0, text.find('='));
      const bool compares =
          name.find_first_of("<>") != name.npos || name.ends_with('!') || text.starts_with(name + "==");
      if (name.empty() || compares || !IsUtf8(text)) {
        throw CLI::ValidationError("--tag", Quoted(text) + " is not NAME=VALUE in UTF-8, such as lr=0.01" +
                                                (compares ? "; a tag takes no comparison but =" : ""));
      }
      tags.push_back(ParseTag(text));
    }
  };
  app.add_option_function<std::vector<std::string>>("--tag", parse, help + "; may be repeated")
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE");
}

inline void AddList(CLI::App& app, Action& chosen) {
  const auto [list, arguments] = AddCommand(
      app, "list", List, "List the runs of one daemon or several",
      "A value is [TASK.][SCOPE.]METRIC, a tag, name, rows, step, idle or created.\n"
      "Its scope is window (the default), lifetime, interval or the name of an evaluation.\n\n"
      "Example:\n  recmeter list 'sweep-*' --tag optimizer=adam --show ne,valid.ne --sort valid.auc --descending\n"
      "  recmeter list --server metrics-0:50551,metrics-1:50551",
      chosen);
  arguments.connection.timeout = absl::Seconds(10);
  list.add_option("PATTERN", arguments.run, "Only the runs whose names match, in quotes (all)")->type_name("");
  AddTags(list, arguments.tags, "Only the runs with this tag, of any value if none is given");
  const auto add_values = [&command = list](const char* name, std::vector<std::string>& values, const char* help) {
    return command.add_option(name, values, help)->delimiter(',')->allow_extra_args(false)->type_name("A,B");
  };
  add_values("--show,--metrics", arguments.show, "Add a column for each of these values");
  CLI::Option* sort = add_values("--sort", arguments.sort, "Show these values and sort by them, lowest first");
  list.add_flag("--descending,--reverse", arguments.descending, "Highest first")->needs(sort);
  AddJson(list, arguments.json);
  AddServers(list, arguments.connection);
}

inline void AddDelete(CLI::App& app, Action& chosen) {
  const auto [remove, arguments] =
      AddCommand(app, "delete", Delete, "Remove a run, or those that match a pattern, and free their memory",
                 "Example:\n  recmeter delete k\n  recmeter delete 'sweep-*' --tag optimizer=sgd", chosen);
  remove.add_option("RUN", arguments.run, "A run's name, or a pattern in quotes, which asks first")
      ->required()
      ->type_name("");
  AddTags(remove, arguments.tags, "Only the runs with this tag");
  remove.add_flag("-y,--yes", arguments.yes, "Do not ask");
  AddServer(remove, arguments.connection);
}

inline void AddReport(CLI::App& app, Action& chosen) {
  const auto [report, arguments] =
      AddCommand(app, "report", Report, "Write a page about some runs, as one HTML file to send to a colleague",
                 "Example:\n  recmeter report baseline 'sweep-*' --output report.html", chosen);
  report.add_option("RUN", arguments.runs, "Names, or patterns in quotes; the others are compared with the first")
      ->required()
      ->type_name("");
  report.add_option("-o,--output", arguments.output, "The file to write, or - for standard output (report.html)")
      ->type_name("FILE");
  AddRepeated(report, "--task", "NAME", arguments.tasks, "Only this task; may be repeated (the first 16)");
  AddServer(report, arguments.connection);
}

}  // namespace recmeter::client
