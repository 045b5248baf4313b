#include "server/storage/run_catalogue.h"

#include "metrics/status_macros.h"
#include "server/storage/format.h"

namespace recmeter::server {
namespace {

constexpr Database::Wording kWording{
    .name = "the catalogue", .remedy = "; restore it from a backup", .code = absl::StatusCode::kUnavailable};

absl::Status Upgrade(Database& database, int64_t version) {
  return database.Transact([&] {
    if (version < 1) {
      RECMETER_RETURN_IF_ERROR(
          database.Execute("CREATE TABLE runs (id TEXT PRIMARY KEY, name BLOB NOT NULL, description BLOB NOT NULL, "
                           "present INTEGER NOT NULL)"));
    }
    RECMETER_RETURN_IF_ERROR(database.Execute("ALTER TABLE runs ADD COLUMN host TEXT NOT NULL DEFAULT ''"));
    RECMETER_RETURN_IF_ERROR(database.Execute("ALTER TABLE runs ADD COLUMN trains INTEGER NOT NULL DEFAULT 0"));
    static_assert(kCatalogueVersion == 2);
    return database.Execute("PRAGMA user_version = 2");
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunCatalogue>> RunCatalogue::Open(const std::string& path) {
  RECMETER_ASSIGN_OR_RETURN(Database database, Database::Open(path, kWording));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA busy_timeout = 5000"));  // Somebody may be looking at it.
  RECMETER_ASSIGN_OR_RETURN(const int64_t version, database.Integer("PRAGMA user_version"));
  if (static_cast<uint64_t>(version) > kCatalogueVersion) return NewerFormat(path, version, kCatalogueVersion);
  // A journal that stays keeps its blocks, so a run can be deleted from a full disk.
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA journal_mode = PERSIST"));
  RECMETER_RETURN_IF_ERROR(database.Execute("PRAGMA synchronous = FULL"));
  if (version != kCatalogueVersion) RECMETER_RETURN_IF_ERROR(Upgrade(database, version));
  RECMETER_RETURN_IF_ERROR(
      database.Execute("CREATE TABLE IF NOT EXISTS tags (run_id TEXT NOT NULL, name BLOB NOT NULL, tag BLOB NOT NULL, "
                       "PRIMARY KEY (run_id, name)) WITHOUT ROWID"));
  return std::unique_ptr<RunCatalogue>(new RunCatalogue(std::move(database)));
}

absl::StatusOr<std::vector<CatalogueEntry>> RunCatalogue::List() {
  std::vector<CatalogueEntry> runs;
  const auto add = [&](const Database::Row& row) {
    runs.push_back({.id = row.Bytes(0),
                    .listing = {.name = row.Bytes(1), .host = row.Bytes(4), .trains = row.Bytes(5) != "0"},
                    .description = row.Bytes(2),
                    .exists = row.Bytes(3) != "0"});
  };
  RECMETER_RETURN_IF_ERROR(
      database_.Execute("SELECT id, name, description, present, host, trains FROM runs ORDER BY rowid", {}, add));
  for (CatalogueEntry& run : runs) {
    RECMETER_RETURN_IF_ERROR(
        database_.Execute("SELECT name, tag FROM tags WHERE run_id = CAST(? AS TEXT)", {run.id},
                          [&](const Database::Row& row) { run.tags[row.Bytes(0)] = row.Bytes(1); }));
  }
  return runs;
}

absl::Status RunCatalogue::Add(const CatalogueEntry& run) {
  return database_.Execute(
      "INSERT INTO runs VALUES (CAST(? AS TEXT), ?, ?, ?, CAST(? AS TEXT), ?)",
      {run.id, run.listing.name, run.description, int64_t{run.exists}, run.listing.host, int64_t{run.listing.trains}});
}

absl::Status RunCatalogue::SetExists(const std::string& id, bool exists) {
  return database_.Execute("UPDATE runs SET present = ? WHERE id = CAST(? AS TEXT)", {int64_t{exists}, id});
}

absl::Status RunCatalogue::Relist(const Listings& listings) {
  return database_.Transact([&] {
    for (const auto& [id, listing] : listings) {
      RECMETER_RETURN_IF_ERROR(
          database_.Execute("UPDATE runs SET name = ?, host = CAST(? AS TEXT), trains = ? WHERE id = CAST(? AS TEXT)",
                            {listing.name, listing.host, int64_t{listing.trains}, id}));
    }
    return absl::OkStatus();
  });
}

absl::Status RunCatalogue::SetTags(const std::string& id, const Tags& tags) {
  return database_.Transact([&] {
    RECMETER_RETURN_IF_ERROR(database_.Execute("DELETE FROM tags WHERE run_id = CAST(? AS TEXT)", {id}));
    for (const auto& [name, tag] : tags) {
      RECMETER_RETURN_IF_ERROR(database_.Execute("INSERT INTO tags VALUES (CAST(? AS TEXT), ?, ?)", {id, name, tag}));
    }
    return absl::OkStatus();
  });
}

absl::Status RunCatalogue::Erase(const std::string& id) {
  RECMETER_RETURN_IF_ERROR(SetTags(id, {}));
  return database_.Execute("DELETE FROM runs WHERE id = CAST(? AS TEXT)", {id});
}

}  // namespace recmeter::server
