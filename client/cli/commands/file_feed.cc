#include "client/cli/commands/file_feed.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/console.h"
#include "client/core/kinds.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"
#include "client/files/swaps.h"

namespace recmeter::client {
namespace {

// Adds what the tasks' kinds and metrics have to say about the columns.
absl::StatusOr<ColumnChoices> ColumnsFor(const Arguments& arguments, const Client& client,
                                         const v1::RunInfo& existing) {
  ColumnChoices columns = arguments.columns;
  const auto config_of = [choices = arguments.task_choices, config = existing.config()](const std::string& name) {
    v1::TaskConfig task;
    task.set_name(name);
    for (const v1::TaskConfig& known : config.tasks()) {
      if (NormalName(known.name()) == NormalName(name)) task = known;
    }
    choices.ApplyTo(task);
    return task;
  };
  columns.classes_of = [config_of](const std::string& name) {
    const v1::TaskConfig task = config_of(name);
    return task.kind() == v1::TASK_KIND_MULTICLASS ? std::optional(task.classes()) : std::nullopt;
  };
  columns.has_ranks = [config_of](const std::string& name) { return config_of(name).kind() == v1::TASK_KIND_RANK; };
  // The catalogue says which inputs the metrics need.
  const bool needs_catalogue = !existing.has_config() && !arguments.task_choices.metrics.empty();
  CLIENT_ASSIGN_OR_RETURN(catalogue, needs_catalogue ? client.ListMetrics() : std::vector<v1::MetricInfo>());
  columns.inputs = existing.has_config() ? InputsOf(existing) : arguments.task_choices.Inputs(catalogue);
  if (!arguments.id_column.empty())
    columns.inputs.push_back({.name = arguments.id_column, .integer = true, .example_ids = true});
  return columns;
}

bool AreDecisions(std::span<const double> predictions) {
  return std::ranges::all_of(predictions, [](double value) { return value == 0 || value == 1 || std::isnan(value); });
}

}  // namespace

absl::StatusOr<FileFeed> FileFeed::Open(const Arguments& arguments, const Client& client, const v1::RunInfo& existing) {
  CLIENT_ASSIGN_OR_RETURN(columns, ColumnsFor(arguments, client, existing));
  CLIENT_ASSIGN_OR_RETURN(files, DataSet::Open(arguments.files, columns, arguments.encoding));
  FileFeed feed(arguments, std::move(files));
  const v1::RunConfig config = feed.Config(existing.config());
  CLIENT_RETURN_IF_ERROR(arguments.task_choices.Check(config));
  CLIENT_RETURN_IF_ERROR(feed.CheckPositiveLabels(config));
  CLIENT_RETURN_IF_ERROR(feed.batches_.ReadAhead());
  CLIENT_RETURN_IF_ERROR(feed.CheckNotSwapped(config));
  return feed;
}

FileFeed::FileFeed(Arguments arguments, std::unique_ptr<DataSet> files)
    : arguments_(std::move(arguments)),
      batches_(RowReader(std::move(files)), /*whole_sessions=*/!arguments_.task_choices.global_sessions,
               arguments_.batch_rows) {
  for (const TaskRoles& task : roles().tasks) task_by_name_.emplace(NormalName(task.name), task_by_name_.size());
}

v1::RunConfig FileFeed::Config(const v1::RunConfig& existing) const {
  std::set<std::string> matched;
  for (const v1::TaskConfig& task : existing.tasks()) {
    if (task_by_name_.contains(NormalName(task.name()))) matched.insert(NormalName(task.name()));
  }
  v1::RunConfig config = existing;
  *config.mutable_tags() = {arguments_.tags.begin(), arguments_.tags.end()};
  if (matched.size() != task_by_name_.size() || std::ssize(matched) != existing.tasks_size()) {
    config.clear_tasks();
    for (const TaskRoles& task : roles().tasks) config.add_tasks()->set_name(task.name);
  }
  // A run that has left the keys to its first batch keeps doing so.
  if (existing.tasks().empty() || existing.has_grouping_keys()) {
    config.set_grouping_keys(roles().key.has_value());
  }
  if (arguments_.window_rows > 0) config.set_window_rows(arguments_.window_rows);
  if (const std::vector<std::string>& columns = arguments_.task_choices.segment_by; !columns.empty()) {
    config.clear_segment_by();
    config.mutable_segment_columns()->Assign(columns.begin(), columns.end());
  }
  if (arguments_.on_invalid != v1::ON_INVALID_UNSPECIFIED) config.set_on_invalid(arguments_.on_invalid);
  for (v1::TaskConfig& task : *config.mutable_tasks()) {
    arguments_.task_choices.ApplyTo(task);
    if (const std::optional<double> number = FiniteNumber(PositiveLabelOf(task))) {
      task.set_positive_label(*number);
    } else if (!PositiveLabelOf(task).empty() && task.positive_label() != 1) {
      task.clear_positive_label();  // Text arrives as 1 and 0, which a run with another positive label must refuse.
    }
  }
  return config;
}

const std::string& FileFeed::PositiveLabelOf(const v1::TaskConfig& task) const {
  return roles().tasks[task_by_name_.at(NormalName(task.name()))].positive_label;
}

absl::Status FileFeed::CheckPositiveLabels(const v1::RunConfig& config) const {
  for (const v1::TaskConfig& task : config.tasks()) {
    if (IsRanked(task.kind()) || PositiveLabelOf(task).empty()) continue;
    return Refusal("task %s is %s and has no positive label; give --positive-label to the others as TASK=LABEL",
                   Quoted(task.name()), KindName(task.kind()));
  }
  return absl::OkStatus();
}

absl::Status FileFeed::CheckNotSwapped(const v1::RunConfig& config) {
  for (const v1::TaskConfig& task : config.tasks()) {
    const bool is_retrieval = task.kind() == v1::TASK_KIND_RETRIEVAL;
    // Decisions may have soft labels, so any other kind that is given is believed.
    v1::TaskConfig given = task;
    if (task.kind() == v1::TASK_KIND_PROBABILITY) given.clear_kind();  // A run has it by default too.
    arguments_.task_choices.ApplyTo(given);
    if (!is_retrieval && given.kind() != v1::TASK_KIND_UNSPECIFIED) continue;
    const TaskRows& rows = batches_.rows().tasks[task_by_name_.at(NormalName(task.name()))];
    if (!LookLikeGrades(rows.predictions) || !(is_retrieval || AreDecisions(rows.predictions))) continue;
    const std::optional<double> score = ScoreAmong(rows.labels);
    if (!score) continue;
    return Refusal(
        "%s: the predictions of task %s are %s, while its labels are such as %.3g: they look swapped; name the scores "
        "with --prediction-column and the %s with --label-column. If they are right, %s",
        files().name(), Quoted(task.name()), is_retrieval ? "a few whole numbers" : "all 0 or 1", *score,
        is_retrieval ? "relevance" : "labels",
        is_retrieval ? "add 0.5 to the scores, which changes no value" : "say so with --kind probability");
  }
  return absl::OkStatus();
}

absl::Status FileFeed::CheckKeys(const v1::RunInfo& run) const {
  const bool has_keys = roles().key.has_value();
  if (!run.config().has_grouping_keys() || run.config().grouping_keys() == has_keys) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("run ", Quoted(run.name()),
                   has_keys ? " has no grouping keys; leave out --group-by, or send to another run"
                            : " has grouping keys; name their column with --group-by COLUMN"));
}

absl::Status FileFeed::Feed(const v1::RunInfo& run, Progress& progress,
                            absl::FunctionRef<absl::Status(const Batch&)> write) {
  for (int64_t read_rows = 0;;) {
    CLIENT_ASSIGN_OR_RETURN(cut, batches_.Next(run.max_batch_rows()));
    if (cut.count == 0) break;
    read_rows += cut.count;
    progress.ShowReading(read_rows, files().ShareRead());
    CLIENT_RETURN_IF_ERROR(write(TakeBatch(run, cut)));
    written_place_ = batches_.rows().places[cut.first + cut.count - 1];
  }
  progress.Clear();
  for (const std::string& note : batches_.reader().Notes()) Note(note);
  if (batches_.reordered()) Note(files().name() + ": moved the rows of each scattered session to its last one");
  for (const auto& [task, only_decisions] : only_decisions_) {
    if (!only_decisions) continue;
    Note(
        absl::StrFormat("%s: the predictions of task %s are all 0 or 1, which look like decisions, not scores; if a "
                        "column has the scores, name it with --prediction-column",
                        files().name(), Quoted(task)));
  }
  return absl::OkStatus();
}

std::string FileFeed::WrittenLine() const {
  if (batches_.reordered()) return "";
  return files().LineAt(written_place_) + (files().has_several_files() ? " of " + files().FileAt(written_place_) : "");
}

void FileFeed::LookForDecisions(const std::string& task, std::span<const double> predictions) {
  if (std::ranges::all_of(predictions, [](double value) { return std::isnan(value); })) return;
  bool& only = only_decisions_.try_emplace(task, true).first->second;
  only = only && AreDecisions(predictions);
}

Batch FileFeed::TakeBatch(const v1::RunInfo& run, BatchReader::Cut cut) {
  static constexpr uint8_t kOne = 1;
  Rows& all = batches_.rows();
  const auto view = [&](const auto& values) {
    const int64_t per_row = std::ssize(values) / all.count;
    return ClassScores(values.data() + cut.first * per_row, cut.count, per_row);
  };
  const bool weighted = std::ranges::any_of(all.tasks, [](const TaskRows& task) { return !task.weights.empty(); });
  Batch batch{.segment_names_by_input = std::exchange(all.segment_names, {})};
  for (const v1::TaskConfig& task : run.config().tasks()) {
    const TaskRows& rows = all.tasks[task_by_name_.at(NormalName(task.name()))];
    if (IsRanked(task.kind()) || task.kind() == v1::TASK_KIND_RETRIEVAL) {
      LookForDecisions(task.name(), std::span(rows.predictions).subspan(cut.first, cut.count));
    }
    batch.predictions.push_back(view(rows.predictions));
    batch.labels.push_back(view(rows.labels));
    if (!weighted) continue;
    batch.weights.push_back(rows.weights.empty() ? Column(&kOne, cut.count, /*stride=*/0) : view(rows.weights));
  }
  if (!all.keys.empty()) batch.grouping_keys = view(all.keys);
  const std::vector<InputChoice>& inputs = files().choices().inputs;
  if (!arguments_.id_column.empty()) batch.example_ids = view(all.inputs.back().integers);
  for (const v1::InputInfo& input : run.inputs()) {
    const auto choice = std::ranges::find(inputs, input.name(), &InputChoice::name);
    if (choice == inputs.end()) continue;  // Another sender made the run meanwhile. The daemon says what it lacks.
    const InputRows& rows = all.inputs[choice - inputs.begin()];
    batch.inputs[input.name()] = choice->integer ? view(rows.integers) : view(rows.numbers);
  }
  return batch;
}

}  // namespace recmeter::client
