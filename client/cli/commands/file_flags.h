#pragma once

// The command lines of `eval` and `send`.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/run_flags.h"
#include "client/cli/commands/sweep_flags.h"
#include "client/core/kinds.h"

namespace recmeter::client {

inline constexpr const char* kFileHelp =
    "A file has the columns prediction, label and optionally weight, or TASK_prediction and so on.\n"
    "For other names: --prediction-column score --label-column clicked\n"
    "A multiclass task has prediction_0, prediction_1 and so on. A metric's input is the column of that name.\n"
    "A retrieval task has a row for each candidate, and its query in session_id. A rank task needs no label.\n\n";

// Adds an option that may be repeated. `store` gets each value's task, which is empty without "TASK=", and the rest.
inline CLI::Option* AddPerTask(CLI::App& app, const std::string& name, const std::string& help,
                               const std::string& expected,
                               const std::function<bool(const std::string&, const std::string&)>& store) {
  const auto parse = [=](const std::vector<std::string>& texts) {
    std::set<std::string> tasks;
    for (const std::string& text : texts) {
      const size_t equals = text.rfind('=');
      const std::string task = equals == std::string::npos ? "" : NormalName(text.substr(0, equals));
      const std::string value = text.substr(equals + 1);
      if (!store(task, value)) throw CLI::ValidationError(name, Quoted(value) + " is not " + expected);
      if (!tasks.insert(task).second) throw CLI::ValidationError(name, "given twice for one task; write TASK=VALUE");
    }
  };
  return app.add_option_function<std::vector<std::string>>(name, parse, help)->allow_extra_args(false);
}

inline void AddTaskChoices(CLI::App& app, TaskChoices& tasks) {
  const std::map<std::string, v1::TaskKind> kinds = KindsByName();
  const std::string names = absl::StrJoin(kinds, ", ", [](std::string* out, const auto& kind) { *out += kind.first; });
  const auto store_kind = [&tasks, kinds](const std::string& task, const std::string& text) {
    if (kinds.contains(text)) tasks.kinds[task] = kinds.at(text);
    return kinds.contains(text);
  };
  AddPerTask(app, "--kind", "What the predictions are: " + names + " (probability)", "one of " + names, store_kind)
      ->type_name("[TASK=]KIND");
  const auto store_classes = [&tasks](const std::string& task, const std::string& text) {
    return absl::SimpleAtoi(text, &tasks.classes[task]) && tasks.classes[task] > 0;
  };
  AddPerTask(app, "--classes", "The classes of a multiclass task, or labels of a multilabel one",
             "a positive whole number such as 5", store_classes)
      ->type_name("[TASK=]COUNT");
  const auto store_metrics = [&tasks](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) tasks.AddMetrics(text);
  };
  app.add_option_function<std::vector<std::string>>(
         "--metrics", store_metrics, "Such as auc,precision:threshold=0.75; `recmeter metrics` lists them (default)")
      ->allow_extra_args(false)
      ->type_name("[TASK=]A,B");
}

inline void AddInput(CLI::App& app, Arguments& arguments, const std::string& default_window) {
  app.add_option("FILE", arguments.files, "Parquet, CSV, TSV or JSON Lines, or folders of them; - is standard input")
      ->required()
      ->type_name("");
  app.add_option("--encoding", arguments.encoding, "Of text files, such as windows-1252 (UTF-8, or UTF-16 with a mark)")
      ->type_name("NAME");
  AddCount(app, "--window", arguments.window_rows,
           "How many of the latest rows the window holds (" + default_window + ")", "50000")
      ->type_name("ROWS");
  AddTaskChoices(app, arguments.task_choices);
  AddRepeated(app, "--prediction-column", "[TASK=]COLUMN", arguments.columns.predictions,
              "The column of predictions; repeat for each task");
  AddRepeated(app, "--label-column", "[TASK=]COLUMN", arguments.columns.labels,
              "The column of labels, of one task or of all");
  AddRepeated(app, "--weight-column", "[TASK=]COLUMN", arguments.columns.weights,
              "The column of weights, of one task or of all");
  AddRepeated(app, "--positive-label", "[TASK=]LABEL", arguments.columns.positive_labels,
              "The label that counts as 1, such as Good or 1; any other counts as 0");
  const auto parse_on_invalid = [&arguments](const std::string& text) {
    return v1::OnInvalid_Parse("ON_INVALID_" + absl::AsciiStrToUpper(text), &arguments.on_invalid) &&
           arguments.on_invalid != v1::ON_INVALID_UNSPECIFIED;
  };
  AddParsed(app, "--on-invalid", "Invalid rows void the values if many, are ignored, or stop the command (void)",
            "one of void, ignore, reject", parse_on_invalid)
      ->type_name("void|ignore|reject");
  AddParsed(app, "--group-by", "The column of grouping keys, for the grouped AUCs", "a column's name",
            [&arguments](const std::string& text) { return !(arguments.columns.key = text).empty(); })
      ->type_name("COLUMN");
  AddRepeated(app, "--segment-by", "COLUMN", arguments.task_choices.segment_by,
              "Also give AUC, NE and calibration for each value of a column, or of a cross as in 'a*b'; repeatable");
  AddParsed(app, "--id-column", "The column of example ids; a repeated one counts once", "a column's name",
            [&arguments](const std::string& text) { return !(arguments.id_column = text).empty(); })
      ->type_name("COLUMN");
  AddCount(app, "--batch-rows", arguments.batch_rows, "Rows per batch; only per-batch metrics depend on it (65536)",
           "50000")
      ->type_name("ROWS");
}

inline void AddEval(CLI::App& app, Action& chosen) {
  const auto [eval, arguments] =
      AddCommand(app, "eval", Eval, "Compute the metrics of files; needs no running daemon",
                 std::string(kFileHelp) + "Example:\n  recmeter eval predictions.csv --group-by user_id", chosen);
  AddInput(eval, arguments, "the whole file");
  eval.get_option("--id-column")->excludes("--window");
  eval.add_option("--backend", arguments.backend, "The engine to use (auto)")
      ->check(CLI::IsMember({"auto", "gpu", "cpu"}))
      ->type_name("");
  AddJson(eval, arguments.json);
  AddTimeout(eval, arguments.connection);
}

inline void AddSend(CLI::App& app, Action& chosen) {
  const auto [send, arguments] =
      AddCommand(app, "send", Send, "Add the rows of files to a run, creating the run if it is new",
                 std::string(kFileHelp) + "Example:\n  recmeter send predictions.csv --run k --window 50000", chosen);
  send.add_option("--run", arguments.run, "The run's name")->required()->type_name("NAME");
  AddInput(send, arguments, "the run's own, or 10000000");
  AddTags(send, arguments.tags, "Give the run this tag, such as lr=0.01");
  AddRepeated(send, "--together", "A,B", arguments.task_choices.together,
              "With several daemons, keep these tasks of a new run on one, for `compare`");
  CLI::Option* evaluation =
      AddEvaluation(send, arguments.evaluation, "Send the rows as an evaluation of this name, apart from the window");
  AddStep(send, "--step", arguments.step, "The step of the model that was evaluated");
  for (const char* name : {"--step", "--id-column"}) send.get_option(name)->needs(evaluation);
  AddJson(send, arguments.json);
  AddServer(send, arguments.connection);
}

}  // namespace recmeter::client
