#include "client/files/data_set.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/decoding.h"
#include "client/files/errors.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {
namespace {

namespace fs = std::filesystem;

constexpr const char* kGlobAdvice = "name the files to read with a glob, such as FOLDER/*.csv";

// What a file's name has in common with those of its copies.
fs::path WithoutExtensions(fs::path name) {
  static const std::set<std::string> kExtensions = {".csv",     ".tsv", ".txt",    ".json", ".jsonl", ".ndjson",
                                                    ".parquet", ".pq",  ".snappy", ".gz",   ".zst",   ".zstd",
                                                    ".xz",      ".bz2", ".lz4",    ".zip",  ".bak",   ".orig"};
  while (kExtensions.contains(absl::AsciiStrToLower(name.extension().string()))) name = name.stem();
  return name;
}

// The first two bytes that are not white space, or as many as there are.
absl::StatusOr<std::string> FirstMarks(ByteSource& text) {
  std::string marks;
  for (size_t at = 0; marks.size() < 2 && at < TextBuffer::kMostBytes; ++at) {
    CLIENT_ASSIGN_OR_RETURN(bytes, text.Peek(at + 1));
    if (at == bytes.size()) break;
    if (!absl::ascii_isspace(bytes[at])) marks += bytes[at];
  }
  return marks;
}

// What must be the same in every file, in the form of a message.
std::vector<std::string> Outline(const ColumnRoles& roles) {
  std::vector<std::string> tasks;
  for (const TaskRoles& task : roles.tasks) tasks.push_back(task.name + (task.weight ? " with weights" : ""));
  return tasks;
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataSet>> DataSet::Open(const std::vector<std::string>& paths, ColumnChoices choices,
                                                       std::string encoding, Opener open) {
  std::unique_ptr<DataSet> set(new DataSet());
  set->name_ = File{paths[0]}.name + (paths.size() > 1 ? absl::StrFormat(" and %d more", paths.size() - 1) : "");
  set->choices_ = std::move(choices);
  set->encoding_ = std::move(encoding);
  set->open_ = std::move(open);
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    const size_t before = set->files_.size();
    CLIENT_RETURN_IF_ERROR(set->AddFiles({path}, seen));
    if (set->files_.size() == before) return Refusal("%s: the folder has no files to read", path);
  }
  CLIENT_ASSIGN_OR_RETURN(opened, set->OpenFrom(0));
  if (!opened) return Refusal("%s: every file is empty", set->name_);
  return set;
}

absl::Status DataSet::AddFiles(const File& given, std::set<std::string>& seen) {
  // A mistyped name is found before any row is sent.
  if (given.path != "-" && access(given.path.c_str(), R_OK) != 0) {
    return Refusal("%s: cannot open it: %s", given.name, std::generic_category().message(errno));
  }
  std::error_code error;
  const fs::path real = fs::canonical(given.path, error);
  if (!seen.insert(error ? given.path : real.string()).second) {
    return Refusal("%s: it is named twice, so its rows would count twice", given.name);
  }
  if (given.path == "-" || !fs::is_directory(given.path, error)) {
    files_.push_back(given);
    return absl::OkStatus();
  }
  std::vector<std::string> names;
  for (fs::directory_iterator entry(given.path, error); entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return Refusal("%s: cannot list it: %s", given.name, error.message());
  // Numbers go by value, so that part-2 comes before part-10.
  std::ranges::sort(names, [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  std::map<fs::path, std::string> originals;
  for (const std::string& name : names) {
    if (name == "_delta_log" || name == ".hoodie") {
      return Refusal("%s: it is a table with a log (%s), whose files may hold deleted rows; export it as plain Parquet",
                     given.name, name);
    }
    File file{.path = fs::path(given.path) / name, .partition = given.partition, .is_from_folder = true};
    const bool is_folder = fs::is_directory(file.path, error);
    if (const size_t equals = name.find('='); equals != name.npos && is_folder) {
      const std::string value = PercentDecoded(name.substr(equals + 1));
      file.partition.push_back({.name = PercentDecoded(name.substr(0, equals)),
                                .cell = std::string(value == "__HIVE_DEFAULT_PARTITION__" ? "" : Trimmed(value))});
    } else if (name.starts_with('_') || name.ends_with('~')) {
      continue;
    }
    if (name.starts_with('.')) continue;
    if (!is_folder) {
      if (const auto [original, is_new] = originals.emplace(WithoutExtensions(name), name); !is_new) {
        return Refusal("%s: %s and %s look like copies, whose rows would count twice; %s", given.name,
                       Quoted(original->second), Quoted(name), kGlobAdvice);
      }
    }
    CLIENT_RETURN_IF_ERROR(AddFiles(file, seen));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> DataSet::NextFile() {
  for (const std::string& note : table_->Notes()) AddNote(note);
  if (!table_->roles().unused.empty()) AddNote("columns not used: " + Listed(table_->roles().unused));
  return OpenFrom(current_ + 1);
}

absl::StatusOr<bool> DataSet::OpenFrom(size_t index) {
  for (; index < files_.size(); ++index) {
    current_ = index;
    table_.reset();
    absl::StatusOr<std::unique_ptr<InputTable>> table = OpenTable();
    if (absl::IsInvalidArgument(table.status()) && LooksStray()) {
      return Refusal("%s: %s; if it is not a part of the data, %s", file_name(),
                     absl::StripSuffix(table.status().message(), kColumnAdvice), kGlobAdvice);
    }
    if (!table.ok()) return At(file_name(), table.status());
    if ((table_ = *std::move(table)) == nullptr) {
      AddNote("skipped it and any other empty file");
      continue;
    }
    files_[current_].unit = table_->unit();
    CLIENT_RETURN_IF_ERROR(At(file_name(), TakeRoles(table_->roles())));
    return true;
  }
  return false;
}

absl::StatusOr<std::unique_ptr<InputTable>> DataSet::OpenTable() {
  const File& file = files_[current_];
  choices_.partition = file.partition;
  CLIENT_ASSIGN_OR_RETURN(bytes, open_(file.path));
  source_ = std::move(bytes);
  constexpr std::string_view kParquet = "PAR1\x15";
  CLIENT_ASSIGN_OR_RETURN(start, source_->Peek(kParquet.size()));
  if (start.starts_with(kParquet)) return OpenParquetTable(parquet_, file.path, choices_, has_several_files());
  CLIENT_ASSIGN_OR_RETURN(text, DecodeText(std::move(source_), encoding_));
  source_ = std::move(text);
  CLIENT_ASSIGN_OR_RETURN(marks, FirstMarks(*source_));
  // Spark writes an empty file for a part without rows.
  if (marks.empty() && has_several_files()) return std::unique_ptr<InputTable>();
  if (marks == "[{" || marks == "[[" || marks == "[]") {
    return Refusal(
        "it is a JSON array; write one object on each line, as pandas does with to_json(orient=\"records\", "
        "lines=True)");
  }
  const bool json = marks == "{\"" || marks == "{}" || marks == "{'";
  return (json ? OpenJsonTable : OpenDelimitedTable)(*source_, choices_);
}

bool DataSet::LooksStray() const {
  const auto bytes = [](const File& file) {
    std::error_code error;
    const uintmax_t size = fs::file_size(file.path, error);
    return error ? 0 : size;
  };
  const fs::path largest = std::ranges::max_element(files_, {}, bytes)->path;
  return files_[current_].is_from_folder && fs::path(files_[current_].path).extension() != largest.extension();
}

absl::Status DataSet::TakeRoles(ColumnRoles roles) {
  std::ranges::stable_sort(roles.tasks, {}, [&](const TaskRoles& task) {
    return std::ranges::find(roles_.tasks, task.name, &TaskRoles::name);
  });
  if (!roles_.tasks.empty() && Outline(roles) != Outline(roles_)) {
    return Refusal("its tasks are %s, but those of the files before it are %s", Listed(Outline(roles)),
                   Listed(Outline(roles_)));
  }
  roles_ = std::move(roles);
  return absl::OkStatus();
}

std::optional<double> DataSet::ShareRead() const {
  if (table_ == nullptr) return 1;
  const std::optional<double> share = table_->ShareRead() ? table_->ShareRead() : source_->ShareRead();
  if (!share) return std::nullopt;
  return (static_cast<double>(current_) + *share) / static_cast<double>(files_.size());
}

std::string DataSet::LineAt(int64_t place) const {
  return absl::StrFormat("%s %d", files_[place >> kLineBits].unit, place % (int64_t{1} << kLineBits));
}

void DataSet::AddNote(const std::string& text) {
  if (noted_.insert(text).second) notes_.push_back(file_name() + ": " + text);
}

}  // namespace recmeter::client
