#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/files/cells.h"
#include "client/files/errors.h"
#include "client/files/input_table.h"
#include "client/files/json_record.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {
namespace {

constexpr size_t kMostRecordsAhead = 1000;
constexpr size_t kMostNamedKeys = 21;  // One more than a note lists.

struct Line {
  std::vector<JsonField> fields;
  int64_t number = 0;
};

class JsonTable : public InputTable {
 public:
  explicit JsonTable(ByteSource& text) : text_(text) {}

  // Writers such as Spark leave out the keys of nulls, so the first record may not have them all.
  absl::Status FindColumnRoles(const ColumnChoices& choices) {
    std::vector<std::string> names;
    absl::Status error = absl::InvalidArgumentError("it has no records");
    for (size_t bytes = 0; ahead_.size() < kMostRecordsAhead && bytes < TextBuffer::kMostBytes;) {
      CLIENT_ASSIGN_OR_RETURN(found, ReadLine());
      if (!found) break;
      ahead_.push_back(line_);
      const size_t known = names.size();
      for (const JsonField& field : line_.fields) {
        bytes += field.name.size() + field.text.size() + 1;
        if (!field.name.empty() && columns_.emplace(field.name, names.size()).second) names.push_back(field.name);
      }
      if (names.size() == known && ahead_.size() > 1) continue;
      absl::StatusOr<ColumnRoles> roles =
          ParseColumnRoles(std::vector<std::string_view>(names.begin(), names.end()), choices);
      if (roles.ok()) {
        roles_ = *std::move(roles);
        return absl::OkStatus();
      }
      error = LineError(ahead_.front().number, std::string(roles.status().message()));
    }
    return error;
  }

  absl::Status Next(Record& record) override {
    record.cells = {};
    if (ahead_.empty()) {
      CLIENT_ASSIGN_OR_RETURN(found, ReadLine());
      if (!found) return absl::OkStatus();
    } else {
      line_ = std::move(ahead_.front());
      ahead_.pop_front();
    }
    cells_.assign(roles_.own_columns, {});
    for (const JsonField& field : line_.fields) CLIENT_RETURN_IF_ERROR(Place(field));
    record = {.cells = cells_, .line = line_.number};
    return absl::OkStatus();
  }

 private:
  // Puts the next line that is not blank in `line_`. False at the end.
  absl::StatusOr<bool> ReadLine() {
    while (!text_.unread().empty() || !text_.ended()) {
      const std::string_view text = text_.unread();
      const size_t end =
          std::ranges::find_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }) - text.begin();
      if (!text_.ended() && (end == text.size() || text.substr(end) == "\r")) {
        CLIENT_RETURN_IF_ERROR(text_.ReadMore());
        continue;
      }
      const std::string_view line = Trimmed(text.substr(0, end));
      line_.number = text_.line();
      text_.Consume(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)), 1);
      if (line.empty()) continue;
      const absl::Status status = ParseJsonRecord(line, line_.fields);
      if (!status.ok()) return LineError(line_.number, std::string(status.message()));
      return true;
    }
    return false;
  }

  absl::Status Place(const JsonField& field) {
    const auto found = columns_.find(field.name);
    if (found == columns_.end()) return PassOver(field);
    if (roles_.uses[found->second] == Use::kNone) return absl::OkStatus();
    if (field.is_list) return KeyError(field, "holds a list; write each row as an object on its own line");
    std::string_view& cell = cells_[found->second];
    if (cell.data() != nullptr) return KeyError(field, "comes twice; remove one");
    cell = Trimmed(field.text);
    return absl::OkStatus();
  }

  // A key that the first records lacked. It is an error if it could have changed the layout.
  absl::Status PassOver(const JsonField& field) {
    if (late_keys_.contains(field.name) || (field.text.empty() && !field.is_list)) return absl::OkStatus();
    const std::string normal = NormalName(field.name);
    bool matters = NamesAnyRole(std::array<std::string_view, 1>{field.name});
    for (size_t column = 0; column < roles_.columns.size() && !matters; ++column) {
      if (roles_.uses[column] == Use::kNone) continue;
      const std::string used = NormalName(roles_.columns[column]);
      matters = normal == used || normal.starts_with(used + ".");
    }
    if (matters) return KeyError(field, "is not in the first record; give every record the same keys, null if missing");
    if (late_keys_.size() < kMostNamedKeys) roles_.unused.push_back(*late_keys_.insert(field.name).first);
    return absl::OkStatus();
  }

  absl::Status KeyError(const JsonField& field, std::string_view problem) const {
    return Refusal("line %d: the key %s %s", line_.number, Quoted(field.name), problem);
  }

  TextBuffer text_;
  std::map<std::string, size_t> columns_;
  std::set<std::string> late_keys_;
  std::deque<Line> ahead_;  // Read for the layout, and not yet returned.
  Line line_;
  std::vector<std::string_view> cells_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<InputTable>> OpenJsonTable(ByteSource& text, const ColumnChoices& choices) {
  auto table = std::make_unique<JsonTable>(text);
  CLIENT_RETURN_IF_ERROR(table->FindColumnRoles(choices));
  return table;
}

}  // namespace recmeter::client
