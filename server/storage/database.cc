#include "server/storage/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/descriptor.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

int Bind(sqlite3_stmt* statement, int index, const Database::Parameter& parameter) {
  if (const auto* const bytes = std::get_if<std::string_view>(&parameter)) {
    return sqlite3_bind_blob64(statement, index, bytes->data(), bytes->size(), SQLITE_STATIC);
  }
  const auto& integer = std::get<std::optional<int64_t>>(parameter);
  return integer ? sqlite3_bind_int64(statement, index, *integer) : sqlite3_bind_null(statement, index);
}

}  // namespace

std::optional<int64_t> Database::Row::Integer(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_int64(statement_, column);
}

std::string Database::Row::Bytes(int column) const {
  const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

void Database::Closer::operator()(sqlite3* connection) const noexcept { sqlite3_close(connection); }

absl::StatusOr<Database> Database::Open(const std::string& path, const Wording& wording) {
  Database database;
  database.wording_ = wording;
  database.path_ = path.empty() ? ":memory:" : path;
  // SQLite reads a path that starts with "file:" as a URI.
  const std::string name = path.empty() || path.starts_with('/') ? database.path_ : "./" + path;
  if (!path.empty()) {
    // SQLite would let everybody read a new file. It gives journals the mode of their database, and reports a failure.
    const Descriptor created(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(name.c_str(), &connection);
  database.connection_.reset(connection);
  if (code != SQLITE_OK) return database.Error(code);
  return database;
}

absl::Status Database::Execute(const char* sql, std::initializer_list<Parameter> parameters,
                               const std::function<void(const Row&)>& visit) {
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int index = 0;
  for (const Parameter& parameter : parameters) {
    if (code == SQLITE_OK) code = Bind(statement, ++index, parameter);
  }
  if (code != SQLITE_OK) return Error(code);
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    if (visit) visit(Row(statement));
  }
  return code == SQLITE_DONE ? absl::OkStatus() : Error(code);
}

absl::StatusOr<int64_t> Database::Integer(const char* sql, std::initializer_list<Parameter> parameters) {
  int64_t value = 0;
  RECMETER_RETURN_IF_ERROR(Execute(sql, parameters, [&](const Row& row) { value = row.Integer(0).value_or(0); }));
  return value;
}

absl::Status Database::Transact(const std::function<absl::Status()>& change) {
  RECMETER_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = change();
  if (status.ok()) status = Execute("COMMIT");
  // After some errors SQLite has already rolled back.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Error(int code) const {
  const std::string message =
      absl::StrCat(wording_.name, " ", Quote(path_), ": ", EscapeControls(sqlite3_errmsg(connection_.get())));
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return absl::DataLossError(message + wording_.remedy);
  return code == SQLITE_FULL ? absl::ResourceExhaustedError(message) : absl::Status(wording_.code, message);
}

}  // namespace recmeter::server
