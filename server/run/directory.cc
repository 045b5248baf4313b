#include "server/run/directory.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace recmeter::server {

std::optional<ListedRun> Directory::ByName(const std::string& name) const {
  const std::lock_guard lock(mu_);
  const auto found = ids_by_name_.find(name);
  return found == ids_by_name_.end() ? std::nullopt : std::optional(by_id_.at(found->second));
}

std::optional<ListedRun> Directory::ById(const std::string& id) const {
  const std::lock_guard lock(mu_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::shared_ptr<Run>> Directory::Named() const {
  const std::lock_guard lock(mu_);
  std::vector<std::shared_ptr<Run>> runs;
  runs.reserve(ids_by_name_.size());
  for (const auto& [name, id] : ids_by_name_) runs.push_back(by_id_.at(id).run);
  return runs;
}

std::vector<ListedRun> Directory::All() const {
  const std::lock_guard lock(mu_);
  std::vector<ListedRun> all;
  all.reserve(by_id_.size());
  for (const auto& [id, run] : by_id_) all.push_back(run);
  return all;
}

std::vector<ListedRun> Directory::GuestsOf(const std::string& id) const {
  const std::lock_guard lock(mu_);
  std::vector<ListedRun> guests;
  for (const auto& [guest_id, run] : by_id_) {
    if (run.listing.host == id) guests.push_back(run);
  }
  return guests;
}

std::string Directory::NextNumberedName(const std::string& name) const {
  const std::string stem = name + "@";
  const std::lock_guard lock(mu_);
  uint64_t highest = 0;
  for (auto it = ids_by_name_.lower_bound(stem); it != ids_by_name_.end() && it->first.starts_with(stem); ++it) {
    if (uint32_t number = 0; absl::SimpleAtoi(it->first.substr(stem.size()), &number)) {
      highest = std::max<uint64_t>(highest, number);
    }
  }
  while (ids_by_name_.contains(absl::StrCat(stem, ++highest))) {
  }
  return absl::StrCat(stem, highest);
}

void Directory::Add(ListedRun run) {
  const std::lock_guard lock(mu_);
  const std::string id = run.run->id();
  const ListedRun& added = by_id_[id] = std::move(run);
  List(added);
  TellHost(added.IsGuest() ? added.listing.host : id);
}

void Directory::Remove(const std::string& id) {
  const std::lock_guard lock(mu_);
  const auto removed = by_id_.extract(id);
  Unlist(removed.mapped());
  TellHost(removed.mapped().listing.host);
}

void Directory::Relist(const Listings& listings) {
  const std::lock_guard lock(mu_);
  std::set<std::string> hosts;
  for (const auto& [id, listing] : listings) Unlist(by_id_.at(id));
  for (const auto& [id, listing] : listings) {
    ListedRun& run = by_id_.at(id);
    hosts.insert({run.listing.host, listing.host});
    run.listing = listing;
    List(run);
  }
  for (const std::string& host : hosts) TellHost(host);
}

void Directory::Unlist(const ListedRun& run) {
  if (!run.IsGuest()) ids_by_name_.erase(run.listing.name);
}

void Directory::List(const ListedRun& run) {
  if (!run.IsGuest()) ids_by_name_[run.listing.name] = run.run->id();
  run.run->name().Set(run.listing.name);
}

void Directory::TellHost(const std::string& id) {
  const auto host = by_id_.find(id);
  if (host == by_id_.end()) return;
  std::vector<std::shared_ptr<Run>> guests;
  for (const auto& [guest_id, run] : by_id_) {
    if (run.listing.host == id) guests.push_back(run.run);
  }
  host->second.run->SetGuests(std::move(guests));
}

}  // namespace recmeter::server
