#include "server/run/run_keeper.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {

absl::Status RunKeeper::Recover(DaemonCounters& counters) {
  if (folder_ == nullptr) return absl::OkStatus();
  RECMETER_ASSIGN_OR_RETURN(const std::vector<CatalogueEntry> entries, folder_->Runs());
  for (const CatalogueEntry& entry : entries) {
    const Time start = Clock::now();
    RECMETER_ASSIGN_OR_RETURN(const RunContext context, Place());
    RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<Run> run, Run::Recover(entry, context));
    const Duration took = Clock::now() - start;
    counters.recovery_ticks.Add(took.count());
    if (run->Damage().ok() && entry.listing.host.empty()) {
      Log(LogLevel::kInfo,
          absl::StrCat("recovered run ", Quote(entry.listing.name), ": rows=", run->snapshots().Now()->progress().rows,
                       " seconds=", std::chrono::duration<double>(took).count()));
    }
    run->name().SetTags(entry.tags);
    directory_.Add({std::move(run), entry.listing});
  }
  return absl::OkStatus();
}

absl::StatusOr<ListedRun> RunKeeper::Create(const Listing& listing, const RunConfig& config, bool must_fit) {
  if (listing.host.empty()) RECMETER_RETURN_IF_ERROR(CheckRoomForName(listing.name));
  RECMETER_ASSIGN_OR_RETURN(const RunContext context, Place());
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<Run> run, Run::Open(listing, config, context, must_fit));
  const std::optional<int> device = context.runtime.device();
  Log(LogLevel::kInfo,
      absl::StrCat("opened run ", Quote(listing.name), ": tasks=", config.tasks.size(),
                   " window_rows=", config.window_rows, device ? absl::StrCat(" device=", *device) : ""));
  directory_.Add({run, listing});
  return ListedRun{std::move(run), listing};
}

absl::Status RunKeeper::CheckRoomForName(const std::string& name) const {
  // A job that restarts for ever must not lock out the others.
  const auto counts = [&](const ListedRun& listed) {
    return !listed.IsGuest() && (listed.run->family() == listed.listing.name || listed.run->family() == name);
  };
  if (std::ranges::count_if(directory_.All(), counts) < limits_.runs) return absl::OkStatus();
  return LimitError("there are too many runs; delete one", "runs", limits_.runs);
}

absl::Status RunKeeper::Relist(const Listings& listings) {
  if (folder_ != nullptr) RECMETER_RETURN_IF_ERROR(folder_->Relist(listings));
  directory_.Relist(listings);
  return absl::OkStatus();
}

absl::StatusOr<Tags> RunKeeper::WithTagsOf(const Run& run, Tags tags) {
  const std::shared_ptr<const Tags> before = run.name().tags();
  tags.insert(before->begin(), before->end());
  if (tags.size() <= kMostTags) return tags;
  return absl::InvalidArgumentError(
      absl::StrCat("run ", Quote(run.name().Get()), " would have ", tags.size(), " tags, and may have ", kMostTags));
}

absl::Status RunKeeper::Tag(const Run& run, Tags tags, bool alone) {
  if (!alone) {
    RECMETER_ASSIGN_OR_RETURN(tags, WithTagsOf(run, std::move(tags)));
  }
  if (tags == *run.name().tags()) return absl::OkStatus();
  if (folder_ != nullptr) RECMETER_RETURN_IF_ERROR(folder_->SetTags(run.id(), tags));
  run.name().SetTags(std::move(tags));
  return absl::OkStatus();
}

absl::Status RunKeeper::Remove(const ListedRun& run) {
  std::vector<ListedRun> all = directory_.GuestsOf(run.run->id());
  all.push_back(run);
  for (const auto& [one, listing] : all) {
    if (folder_ != nullptr) RECMETER_RETURN_IF_ERROR(folder_->SetExists(one->id(), false));
    directory_.Remove(one->id());
    one->Close(absl::NotFoundError("run " + Quote(listing.name) + " was deleted"));
    if (observer_ != nullptr) observer_->OnDelete(*one->snapshots().Now()->progress().run);
    if (folder_ != nullptr) folder_->ClearAway(one->id());
  }
  if (!run.IsGuest()) Log(LogLevel::kInfo, "deleted run " + Quote(run.listing.name));
  return absl::OkStatus();
}

std::string RunKeeper::HostOf(const std::string& id) const {
  const std::optional<ListedRun> listed = directory_.ById(id);
  return listed && listed->IsGuest() ? listed->listing.host : id;
}

absl::StatusOr<RunContext> RunKeeper::Place() {
  std::map<const Runtime*, int> load;
  for (const ListedRun& listed : directory_.All()) ++load[&listed.run->runtime()];
  std::map<std::optional<int>, Runtime*> least_loaded;  // By device.
  for (const std::unique_ptr<Runtime>& runtime : runtimes_) {
    Runtime*& least = least_loaded[runtime->device()];
    if (least == nullptr || load[runtime.get()] < load[least]) least = runtime.get();
  }
  Runtime* best = least_loaded.begin()->second;
  if (least_loaded.size() == 1) return RunContext{*best, limits_, shelf_, folder_, observer_};

  int64_t most_free_bytes = -1;
  for (const auto& candidate : least_loaded) {
    Runtime& runtime = *candidate.second;
    absl::StatusOr<int64_t> free_bytes;
    runtime.Call([&] { free_bytes = runtime.NoteFault(runtime.engine().FreeBytes()); });
    RECMETER_RETURN_IF_ERROR(free_bytes.status());
    if (*free_bytes > most_free_bytes) {
      most_free_bytes = *free_bytes;
      best = &runtime;
    }
  }
  return RunContext{*best, limits_, shelf_, folder_, observer_};
}

}  // namespace recmeter::server
