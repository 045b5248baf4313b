#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/tags.h"
#include "server/storage/database.h"

namespace recmeter::server {

// How a run is found.
struct Listing {
  std::string name;
  std::string host;     // The id of the run that it only evaluates beside, and that has the name. Usually empty.
  bool trains = false;  // A start has claimed it for training rows.
};

// By run id.
using Listings = std::map<std::string, Listing>;

struct CatalogueEntry {
  std::string id;
  Listing listing;
  std::string description;  // What is fixed when the run is created, encoded.
  bool exists = false;      // False while it is being created or deleted.
  Tags tags;                // Add leaves them to SetTags.
};

// The SQLite tables of runs and of their tags, each a serialized recmeter.v1.Tag. `user_version` is the format's
// version, and Open upgrades an older one in one transaction. A change is on disk when its call returns. For one thread
// at a time.
class RunCatalogue {
 public:
  static absl::StatusOr<std::unique_ptr<RunCatalogue>> Open(const std::string& path);

  absl::StatusOr<std::vector<CatalogueEntry>> List();
  absl::Status Add(const CatalogueEntry& run);
  absl::Status SetExists(const std::string& id, bool exists);
  // All of them or none.
  absl::Status Relist(const Listings& listings);
  absl::Status SetTags(const std::string& id, const Tags& tags);
  absl::Status Erase(const std::string& id);

 private:
  explicit RunCatalogue(Database database) : database_(std::move(database)) {}

  Database database_;
};

}  // namespace recmeter::server
