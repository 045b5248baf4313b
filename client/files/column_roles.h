#pragma once

// Which column of a file holds what, whatever its format.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace recmeter::client {

// An input of the run, which is read from the column of its name.
struct InputChoice {
  std::string name;
  bool integer = false;  // The next two imply it.
  bool session = false;
  bool segment_by = false;
  bool example_ids = false;  // Integers too, and not an input of the run.
};

// A column that a file's folder gives to all of its rows.
struct PartitionColumn {
  std::string name;
  std::string cell;
};

// The columns that the user has named, each as COLUMN or TASK=COLUMN.
struct ColumnChoices {
  std::vector<std::string> predictions;  // If there are any, they are the only tasks.
  std::vector<std::string> labels;       // One without a task serves every task that has none.
  std::vector<std::string> weights;      // Likewise.
  std::string key;                       // Only COLUMN. Empty for no grouping keys.
  std::vector<InputChoice> inputs;
  // Each as LABEL or TASK=LABEL. One that starts with no task's name, such as "<=50K", serves every task without its
  // own.
  std::vector<std::string> positive_labels;
  // The classes of a multiclass task, or 0 if the user has not said how many. Nothing for a task of another kind.
  std::function<std::optional<uint32_t>(const std::string& task)> classes_of = [](auto&) { return std::nullopt; };
  // Ranks need no labels: being above 0, they serve as their own.
  std::function<bool(const std::string& task)> has_ranks = [](auto&) { return false; };
  // A column of the file itself hides one of these that has its name.
  std::vector<PartitionColumn> partition;
};

struct TaskRoles {
  std::string name;
  std::vector<size_t> predictions;  // One, or one for each class.
  size_t label = 0;
  std::optional<size_t> weight;
  std::string positive_label;  // Empty unless the user has named one.
};

// kText is for keys, sessions, segments and labels of text. Such a column may be read as numbers too.
enum class Use : uint8_t { kNone, kNumber, kText };

struct ColumnRoles {
  std::vector<std::string> columns;  // The file's own, without unnamed ones at the end, and then its partition's.
  size_t own_columns = 0;
  std::vector<std::string> partition_cells;  // For the others.
  std::vector<TaskRoles> tasks;              // In the order of their flags, or else of their first columns.
  std::optional<size_t> key;
  std::vector<size_t> inputs;       // In the order of their choices.
  std::vector<Use> uses;            // By column.
  std::vector<std::string> unused;  // The named columns that nothing reads.
};

// The form in which names are compared: in lower case, with one underscore for each run of white space.
std::string NormalName(std::string_view name);

// The first few of `names`, in quotes.
std::string Listed(const std::vector<std::string>& names);

// Whether any of `cells` names a prediction, a label or a weight.
bool NamesAnyRole(std::span<const std::string_view> cells);

// Unless the user has chosen some, a prediction, label or weight that makes no whole task is an error.
absl::StatusOr<ColumnRoles> ParseColumnRoles(std::span<const std::string_view> header, const ColumnChoices& flags);

}  // namespace recmeter::client
