#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "server/run/run.h"
#include "server/storage/run_catalogue.h"

namespace recmeter::server {

struct ListedRun {
  std::shared_ptr<Run> run;
  Listing listing;

  // A guest is a start that has only evaluated, beside a run that has its name. It is found by id alone.
  bool IsGuest() const { return !listing.host.empty(); }
};

// Which run has which name. Any thread may read it, and one at a time change it.
class Directory {
 public:
  std::optional<ListedRun> ByName(const std::string& name) const;
  std::optional<ListedRun> ById(const std::string& id) const;

  // By name, and without the guests.
  std::vector<std::shared_ptr<Run>> Named() const;

  // In no order.
  std::vector<ListedRun> All() const;
  std::vector<ListedRun> GuestsOf(const std::string& id) const;

  // NAME@1 or, if there is one, the number after the highest.
  std::string NextNumberedName(const std::string& name) const;

  void Add(ListedRun run);
  void Remove(const std::string& id);

  // No reader sees some of the changes without the others.
  void Relist(const Listings& listings);

 private:
  void Unlist(const ListedRun& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void List(const ListedRun& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void TellHost(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  mutable std::mutex mu_;
  std::map<std::string, ListedRun> by_id_ ABSL_GUARDED_BY(mu_);
  std::map<std::string, std::string> ids_by_name_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
