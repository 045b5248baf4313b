#include "client/files/row_reader.h"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>

#include "client/core/trainer/segment_names.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

// Where the numbers of one column go.
struct Destination {
  size_t column;
  std::vector<double>* values;
  LabelReader* labels = nullptr;
  bool repeats = false;  // An earlier destination has the same column.
};

std::vector<Destination> Prepare(const ColumnRoles& roles, const std::vector<InputChoice>& inputs,
                                 std::vector<std::optional<LabelReader>>& labels, Rows& rows) {
  rows.inputs.resize(inputs.size());
  rows.tasks.resize(roles.tasks.size());
  std::vector<Destination> destinations;
  for (size_t task = 0; task < roles.tasks.size(); ++task) {
    const TaskRoles& columns = roles.tasks[task];
    TaskRows& into = rows.tasks[task];
    std::optional<LabelReader>& reader = labels[task];
    for (const size_t column : columns.predictions) destinations.push_back({column, &into.predictions});
    destinations.push_back({columns.label, &into.labels, reader ? &*reader : nullptr});
    if (columns.weight) destinations.push_back({*columns.weight, &into.weights});
  }
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input].integer) destinations.push_back({roles.inputs[input], &rows.inputs[input].numbers});
  }
  std::unordered_set<size_t> columns;
  for (Destination& destination : destinations) destination.repeats = !columns.insert(destination.column).second;
  return destinations;
}

template <typename Action>
void ForEachColumn(Rows& rows, const Action& action) {
  action(rows.places);
  action(rows.keys);
  for (TaskRows& task : rows.tasks) {
    action(task.predictions);
    action(task.labels);
    action(task.weights);
  }
  for (InputRows& input : rows.inputs) {
    action(input.numbers);
    action(input.integers);
  }
}

}  // namespace

void Rows::DropFirst(int64_t rows) {
  if (rows == 0) return;
  ForEachColumn(
      *this, [&](auto& values) { values.erase(values.begin(), values.begin() + std::ssize(values) / count * rows); });
  count -= rows;
}

void Rows::Reorder(std::span<const size_t> order) {
  ForEachColumn(*this, [&](auto& values) {
    if (values.empty()) return;
    const size_t per_row = values.size() / order.size();
    std::remove_reference_t<decltype(values)> moved(values.size());
    for (size_t row = 0; row < order.size(); ++row) {
      std::copy_n(&values[order[row] * per_row], per_row, &moved[row * per_row]);
    }
    values.swap(moved);
  });
}

RowReader::RowReader(std::unique_ptr<DataSet> files)
    : files_(std::move(files)), numbers_(files_->table().usual_mark(), files_->table().unit()), totals_(roles()) {
  for (const TaskRoles& task : roles().tasks) {
    labels_.emplace_back();
    if (!task.positive_label.empty()) labels_.back().emplace(task.name, task.positive_label);
  }
}

absl::Status RowReader::Read(int64_t max_rows, Rows& rows) {
  while (!ended_) {
    CLIENT_RETURN_IF_ERROR(At(files_->file_name(), ReadFile(max_rows, rows)));
    for (size_t task = 0; task < rows.tasks.size(); ++task) {
      // Where ranks stand in for their labels, an empty one must not pass for padding.
      const TaskRoles& own = roles().tasks[task];
      if (own.label == own.predictions[0] && files_->choices().has_ranks(own.name))
        std::ranges::fill(rows.tasks[task].labels, 1);
    }
    if (rows.count >= max_rows) return absl::OkStatus();
    if (const std::string note = totals_.Note(); !note.empty()) files_->AddNote(note);
    CLIENT_ASSIGN_OR_RETURN(has_next, files_->NextFile());
    ended_ = !has_next;
    if (ended_) break;
    numbers_ = NumberParser(files_->table().usual_mark(), files_->table().unit());
    totals_ = TotalsCheck(roles());
  }
  for (const std::optional<LabelReader>& labels : labels_) {
    CLIENT_RETURN_IF_ERROR(labels ? At(files_->name(), labels->CheckOccurred()) : absl::OkStatus());
  }
  return absl::OkStatus();
}

absl::Status RowReader::ReadFile(int64_t max_rows, Rows& rows) {
  const std::vector<InputChoice>& inputs = files_->choices().inputs;
  const std::vector<Destination> destinations = Prepare(roles(), inputs, labels_, rows);
  const std::optional<size_t> key_column = roles().key;
  InputTable& table = files_->table();
  for (Record record; rows.count < max_rows; ++rows.count) {
    CLIENT_RETURN_IF_ERROR(table.Next(record));
    if (record.cells.empty()) break;
    for (const auto& [column, values, labels, repeats] : destinations) {
      double value = 0;
      if (labels != nullptr && labels->reads_text()) {
        value = labels->ReadText(Cell(record, column));
      } else {
        if (column < record.numbers.size() && record.numbers[column]) {
          value = *record.numbers[column];
        } else if (!numbers_.TryParse(Cell(record, column), value)) {
          CLIENT_ASSIGN_OR_RETURN(parsed, ParseNumber(record, column));
          value = parsed;
        }
        if (labels != nullptr) labels->MeetNumber(value);
      }
      values->push_back(value);
      if (!repeats) totals_.Add(column, value);
    }
    if (totals_.Suspects(record)) {
      if (const absl::Status status = totals_.Judge(record, roles()); !status.ok()) return RowError(record, status);
    }
    if (key_column) {
      CLIENT_RETURN_IF_ERROR(AppendKey(record, *key_column, rows));
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!inputs[input].integer) continue;
      CLIENT_RETURN_IF_ERROR(AppendInteger(record, input, rows));
    }
    rows.places.push_back(files_->PlaceOf(record.line));
  }
  return numbers_.CheckUnambiguous();
}

std::vector<std::string> RowReader::Notes() const {
  std::vector<std::string> notes;
  if (keyless_rows_ > 0) {
    notes.push_back(absl::StrFormat("counted %s with an empty grouping key as invalid (NaN) predictions",
                                    Counted(keyless_rows_, "row")));
  }
  for (const std::optional<LabelReader>& labels : labels_) {
    if (labels) labels->AddNotes(notes);
  }
  if (doubtful_key_rows_ > 0) {
    notes.push_back(absl::StrFormat("took a key such as %s for a group's name in %s; leave a missing key empty",
                                    Quoted(doubtful_key_), Counted(doubtful_key_rows_, "row")));
  }
  if (has_unnamed_segments_) {
    notes.push_back(
        absl::StrFormat("only the first %s segments of a column are shown by name, and the others by a hash",
                        WithCommas(kMostSegmentNames)));
  }
  for (std::string& note : notes) note.insert(0, files_->name() + ": ");
  notes.insert(notes.begin(), files_->notes().begin(), files_->notes().end());
  return notes;
}

inline std::string_view RowReader::Cell(const Record& record, size_t column) const {
  const size_t own_columns = roles().own_columns;
  return column < own_columns ? record.cells[column] : std::string_view(roles().partition_cells[column - own_columns]);
}

absl::StatusOr<double> RowReader::ParseNumber(const Record& record, size_t column) {
  const std::string_view cell = Cell(record, column);
  const absl::StatusOr<double> number = numbers_.Parse(cell, record.line);
  if (number.ok()) return *number;
  const auto lacks_flag = [&](const TaskRoles& task) { return task.label == column && task.positive_label.empty(); };
  if (IsNumber(cell) || std::ranges::none_of(roles().tasks, lacks_flag)) {
    return CellError(record, column, number.status());
  }
  return CellError(
      record, column,
      Refusal("%s is not a number; if the labels are text, name the positive one with --positive-label LABEL",
              Quoted(cell)));
}

absl::Status RowReader::AppendKey(const Record& record, size_t column, Rows& rows) {
  const std::string_view cell = Cell(record, column);
  const absl::StatusOr<uint64_t> key = ParseKey(cell);
  if (!key.ok()) return CellError(record, column, key.status());
  rows.keys.push_back(*key);
  if (cell.empty()) {
    ++keyless_rows_;
    for (TaskRows& task : rows.tasks) task.predictions.back() = std::numeric_limits<double>::quiet_NaN();
  } else if (SaysMissing(cell) && doubtful_key_rows_++ == 0) {
    doubtful_key_ = cell;
  }
  return absl::OkStatus();
}

absl::Status RowReader::AppendInteger(const Record& record, size_t input, Rows& rows) {
  const InputChoice& choice = files_->choices().inputs[input];
  const size_t column = roles().inputs[input];
  const std::string_view cell = Cell(record, column);
  const absl::StatusOr<uint64_t> value = ParseKey(cell);
  if (!value.ok()) return CellError(record, column, value.status());
  rows.inputs[input].integers.push_back(*value);
  if (!IsTextKey(cell, *value)) return absl::OkStatus();
  if (choice.example_ids) {
    return cell.empty() ? CellError(record, column, Refusal("the example id is missing; give every row one"))
                        : absl::OkStatus();
  }
  if (choice.session && cell.empty()) {
    return CellError(record, column, Refusal("the session is missing; give every row one"));
  }
  if (!choice.session && !choice.segment_by) {
    return CellError(
        record, column,
        Refusal("%s is not the number of a segment; number them from 0, or use --segment-by, which takes any text",
                Quoted(cell)));
  }
  if (!choice.segment_by) return absl::OkStatus();
  std::unordered_set<uint64_t>& named = named_segments_[input];
  if (named.contains(*value)) return absl::OkStatus();
  if (!IsUtf8(cell)) return CellError(record, column, Refusal("%s is not UTF-8; %s", Quoted(cell), kEncodingAdvice));
  if (named.size() < kMostSegmentNames) {
    named.insert(*value);
    rows.segment_names[choice.name].emplace(static_cast<int64_t>(*value), SegmentName(cell));
  } else {
    has_unnamed_segments_ = true;
  }
  return absl::OkStatus();
}

absl::Status RowReader::RowError(const Record& record, const absl::Status& cause) const {
  return At(files_->LineAt(files_->PlaceOf(record.line)), cause);
}

absl::Status RowReader::CellError(const Record& record, size_t column, const absl::Status& cause) const {
  const std::string& name = roles().columns[column];
  const std::string_view cell = Cell(record, column);
  if (NamesAnyRole({&cell, 1}) || cell == name) {
    return RowError(record, Refusal("another header follows, with other columns; give each table a file of its own"));
  }
  return RowError(record, At("column " + Quoted(name), cause));
}

}  // namespace recmeter::client
