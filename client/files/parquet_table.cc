#include "client/files/parquet_table.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <limits>

#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

constexpr const char* kScript =
#include "parquet_columns.inc"
    ;
// Nothing may be imported from the current folder. From Python 3.11 on, the variable sees to that.
constexpr const char* kLoader = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv[1])";
constexpr const char* kSafePath = "PYTHONSAFEPATH=1";

struct [[gnu::packed]] FrameHead {
  char tag;
  uint64_t bytes;
};

template <typename T>
T ElementOf(const std::string& bytes, size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

// A float that is too large to tell whole numbers apart gets an exponent, for which ParseKey refuses it.
template <typename Float>
std::string_view FloatText(Float value, std::string& text) {
  if (std::isnan(value)) return "";
  const bool exact = std::abs(value) < static_cast<Float>(uint64_t{1} << std::numeric_limits<Float>::digits);
  text.resize(400);  // The least float64 has 324 decimals.
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value,
                                     exact ? std::chars_format::fixed : std::chars_format::scientific)
                           .ptr};
}

class ParquetTable : public InputTable {
 public:
  explicit ParquetTable(ParquetHelper& helper) : helper_(helper) {}

  absl::Status Open(const std::string& path, const ColumnChoices& choices) {
    CLIENT_RETURN_IF_ERROR(helper_.Send('p', path));
    std::vector<std::string> names;
    std::vector<size_t> stored;  // By column: itself, or the list of which it is an element.
    for (std::string text;;) {
      CLIENT_ASSIGN_OR_RETURN(tag, helper_.Receive(text));
      if (tag == 'e') {
        std::from_chars(text.data(), text.data() + text.size(), total_rows_);
        break;
      }
      stored.push_back(tag == 'l' ? stored.back() : names.size());
      names.push_back(text);
    }
    CLIENT_ASSIGN_OR_RETURN(roles,
                            ParseColumnRoles(std::vector<std::string_view>(names.begin(), names.end()), choices));
    roles_ = std::move(roles);
    std::string uses;
    for (size_t column = 0; column < roles_.own_columns; ++column) {
      const Use use = roles_.uses[column];
      uses += use == Use::kNone ? '-' : use == Use::kText ? 't' : 'n';
      if (use == Use::kNone) continue;
      columns_.push_back({.index = column, .as_text = use == Use::kText});
      roles_.uses[stored[column]] = use;
    }
    // A note names a list once, and only if none of it is read.
    roles_.unused.clear();
    for (size_t column = 0; column < roles_.columns.size(); ++column) {
      const bool element = column < roles_.own_columns && stored[column] != column;
      if (!element && roles_.uses[column] == Use::kNone) roles_.unused.push_back(roles_.columns[column]);
    }
    if (columns_.empty()) return Refusal("none of its columns is read; they are %s", Listed(names));
    cells_.resize(roles_.own_columns);
    numbers_.resize(roles_.own_columns);
    return helper_.Send('u', uses);
  }

  // After a failed Open: whether the file has no rows. If so, the helper is ready for the next.
  bool SkipIfEmpty() {
    std::string end;
    return total_rows_ == 0 && helper_.Send('u', "").ok() && helper_.Receive(end).ok();
  }

  const char* unit() const override { return "row"; }

  std::optional<double> ShareRead() const override {
    return static_cast<double>(read_rows_) / static_cast<double>(std::max<int64_t>(total_rows_, 1));
  }

  absl::Status Next(Record& record) override {
    record.cells = {};
    if (row_ == batch_rows_) {
      CLIENT_RETURN_IF_ERROR(ReceiveBatch());
      if (batch_rows_ == 0) return absl::OkStatus();
    }
    for (Column& column : columns_) {
      std::string_view& cell = cells_[column.index];
      if (column.tag == 'd' || column.tag == 'f') {
        const double value = numbers_[column.index].emplace(ElementOf<double>(column.values, row_));
        if (!column.as_text) continue;
        cell = column.tag == 'f' ? FloatText(static_cast<float>(value), column.text) : FloatText(value, column.text);
      } else {
        cell = {column.text.data() + ElementOf<int64_t>(column.values, row_),
                column.text.data() + ElementOf<int64_t>(column.values, row_ + 1)};
        if (column.tag == 't') cell = Trimmed(cell);  // A space may be part of a binary id.
      }
    }
    ++row_;
    record = {.cells = cells_, .numbers = numbers_, .line = ++read_rows_};
    return absl::OkStatus();
  }

 private:
  // The current batch of a column that is read.
  struct Column {
    size_t index;
    bool as_text;
    char tag = 0;
    std::string values;  // Numbers, or offsets into `text`.
    std::string text;
  };

  absl::Status ReceiveBatch() {
    row_ = batch_rows_ = 0;
    for (Column& column : columns_) {
      CLIENT_ASSIGN_OR_RETURN(tag, helper_.Receive(column.values));
      if (tag == 'e') break;
      column.tag = tag;
      batch_rows_ = column.values.size() / 8 - (tag == 'o' ? 1 : 0);
      if (tag != 'o') continue;
      CLIENT_ASSIGN_OR_RETURN(text_tag, helper_.Receive(column.text));
      column.tag = text_tag;
    }
    return absl::OkStatus();
  }

  ParquetHelper& helper_;
  std::vector<Column> columns_;
  std::vector<std::string_view> cells_;
  std::vector<std::optional<double>> numbers_;
  size_t row_ = 0;  // In the batch.
  size_t batch_rows_ = 0;
  int64_t read_rows_ = 0;
  int64_t total_rows_ = -1;  // Until the helper has told it.
};

}  // namespace

ParquetHelper::~ParquetHelper() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  if (socket_ != nullptr) std::fclose(socket_);
}

absl::Status ParquetHelper::Start() {
  const char* python = std::getenv("RECMETER_PYTHON");
  if (python == nullptr || *python == 0) python = "python3";
  const char* const arguments[] = {python, "-c", kLoader, kScript, nullptr};
  std::vector<const char*> variables = {kSafePath};
  for (char** variable = environ; variables.back() != nullptr; ++variable) variables.push_back(*variable);

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::InternalError("cannot start Python: " + std::generic_category().message(errno));
  }
  socket_ = fdopen(ends[0], "r");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);  // Ours is for the result alone.
  const int error = posix_spawnp(&pid_, python, &actions, nullptr, const_cast<char* const*>(arguments),
                                 const_cast<char* const*>(variables.data()));
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error == 0) return absl::OkStatus();
  pid_ = -1;
  return Refusal(
      "reading Parquet needs Python with pyarrow, and %s cannot be started (%s); install Python and run `pip install "
      "pyarrow`, or set RECMETER_PYTHON to a Python that has it",
      Quoted(python), std::generic_category().message(error));
}

absl::Status ParquetHelper::Send(char tag, std::string_view bytes) {
  CLIENT_RETURN_IF_ERROR(socket_ == nullptr ? Start() : absl::OkStatus());
  const FrameHead head{tag, bytes.size()};
  const std::string frame = std::string(reinterpret_cast<const char*>(&head), sizeof(head)).append(bytes);
  send(fileno(socket_), frame.data(), frame.size(), MSG_NOSIGNAL);  // If it fails, so does the next Receive.
  return absl::OkStatus();
}

absl::StatusOr<char> ParquetHelper::Receive(std::string& bytes) {
  FrameHead head{};
  if (std::fread(&head, sizeof(head), 1, socket_) == 1) {
    bytes.resize(head.bytes);
    if (std::fread(bytes.data(), 1, bytes.size(), socket_) == bytes.size()) {
      if (head.tag == '!') return absl::InvalidArgumentError(bytes);
      return char{head.tag};
    }
  }
  return absl::InternalError("the Python that reads Parquet has ended; if it gave a reason, that is above");
}

absl::StatusOr<std::unique_ptr<InputTable>> OpenParquetTable(ParquetHelper& helper, const std::string& path,
                                                             const ColumnChoices& choices, bool may_skip) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path == "-" ? "/dev/stdin" : path, error);
  if (!std::filesystem::is_regular_file(real, error)) {
    return Refusal("Parquet cannot be read from a pipe, since its index is at the end; save it to a file");
  }
  auto table = std::make_unique<ParquetTable>(helper);
  const absl::Status opened = table->Open(real, choices);
  if (!opened.ok() && may_skip && table->SkipIfEmpty()) return std::unique_ptr<InputTable>();
  CLIENT_RETURN_IF_ERROR(opened);
  return table;
}

}  // namespace recmeter::client
