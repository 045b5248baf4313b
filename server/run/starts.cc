#include "server/run/starts.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "metrics/cpu/cpu_engine.h"
#include "metrics/queries/layer.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

struct Place {
  ListedRun run;
  uint64_t attempt = 0;
};

// The pointer keeps its revision alive.
std::shared_ptr<const RunProgress> ProgressOf(const ListedRun& listed) {
  const std::shared_ptr<const Revision> now = listed.run->snapshots().Now();
  return {now, &now->progress()};
}

absl::Status CheckFits(const ListedRun& listed, const RunConfig& config) {
  RECMETER_RETURN_IF_ERROR(listed.run->Damage());
  return CheckSameConfig(listed.listing.name, ProgressOf(listed)->schema->config(), config);
}

bool IsUntrained(const ListedRun& listed) {
  const auto progress = ProgressOf(listed);
  return !listed.listing.trains && listed.run->Damage().ok() && progress->rows == 0 &&
         progress->checkpoints->known.empty() &&
         std::ranges::none_of(progress->ranks, [](const RankState& rank) { return rank.step.has_value(); });
}

// It has been opened, and no more.
bool IsBlank(const ListedRun& listed) { return IsUntrained(listed) && ProgressOf(listed)->attempt->number == 0; }

// A rank is connected, or has just been given its place and is about to be.
bool IsConnected(const ListedRun& listed) {
  constexpr Duration kTimeToJoin = std::chrono::seconds(10);
  const auto progress = ProgressOf(listed);
  const bool just_began = Clock::now() < progress->attempt->began + kTimeToJoin && progress->attempt->began != Time();
  return std::ranges::any_of(progress->ranks, [&](const RankState& rank) {
    return !rank.closed && (rank.connected || (just_began && !rank.step));
  });
}

// Its ranks have all closed, or have been away for too long to come back.
bool IsOver(const ListedRun& listed, const Limits& limits) {
  const auto progress = ProgressOf(listed);
  const Attempt& attempt = *progress->attempt;
  const auto is_gone = [&](const RankState& rank) {
    return !rank.connected && Clock::now() - attempt.last_message[rank.rank].load() > limits.evaluation_idle;
  };
  return (progress->ranks.size() == attempt.world_size && std::ranges::all_of(progress->ranks, &RankState::closed)) ||
         std::ranges::all_of(progress->ranks, is_gone);
}

// The runs that were opened under a name, the one whose attempt began last first.
std::vector<ListedRun> Family(const std::string& name, const Directory& directory) {
  std::vector<std::pair<std::tuple<Time, std::chrono::system_clock::time_point>, ListedRun>> dated;
  for (ListedRun& listed : directory.All()) {
    if (listed.run->family() != name && listed.listing.name != name) continue;
    const auto progress = ProgressOf(listed);
    dated.emplace_back(std::tuple(progress->attempt->began, progress->run->create_time), std::move(listed));
  }
  std::ranges::sort(dated, std::greater(), [](const auto& one) { return one.first; });
  std::vector<ListedRun> family;
  family.reserve(dated.size());
  for (auto& [date, listed] : dated) family.push_back(std::move(listed));
  return family;
}

// A run and its guests list their evaluations together, so they share one count of attempts.
uint64_t NextAttempt(const ListedRun& host, const Directory& directory) {
  uint64_t last = ProgressOf(host)->attempt->number;
  for (const ListedRun& guest : directory.GuestsOf(host.run->id()))
    last = std::max(last, ProgressOf(guest)->attempt->number);
  return last + 1;
}

absl::StatusOr<Place> Seat(const ListedRun& run, const StartRequest& request, uint64_t next_attempt) {
  RECMETER_ASSIGN_OR_RETURN(const uint64_t attempt, run.run->Seat({.writer_id = request.writer_id,
                                                                   .membership = request.membership,
                                                                   .process_start = request.process_start,
                                                                   .after_attempt = request.origin.attempt,
                                                                   .trains = request.purpose != Purpose::kEvaluate,
                                                                   .next_attempt = next_attempt}));
  return Place{run, attempt};
}

// Deletes the guests that left no result, and the oldest of those that did if there are too many.
absl::Status ClearGuests(const ListedRun& host, RunKeeper& keeper) {
  std::vector<ListedRun> guests = keeper.directory().GuestsOf(host.run->id());
  std::ranges::sort(guests, {}, [](const ListedRun& guest) { return ProgressOf(guest)->run->create_time; });
  int64_t left = std::ssize(guests);
  const int64_t most = keeper.limits().sealed_evaluations;
  for (const ListedRun& guest : guests) {
    const bool has_results = !guest.run->snapshots().Evaluations()->empty() || !guest.run->Damage().ok();
    if (!IsOver(guest, keeper.limits()) || (has_results && left <= most)) continue;
    RECMETER_RETURN_IF_ERROR(keeper.Remove(guest));
    --left;
  }
  if (left < keeper.limits().writers) return absl::OkStatus();
  return LimitError("too many starts are evaluating beside the run", "writers", keeper.limits().writers);
}

// A run keeps its name from a start that has no room for its rows.
bool MustFit(const StartRequest& request, const Directory& directory) {
  const std::optional<ListedRun> holder = directory.ByName(request.run);
  return request.purpose == Purpose::kTrain && holder && !IsBlank(*holder);
}

// Gives `name` to `heir`, and another to the run that has it.
absl::Status PassNameOn(const std::string& name, const ListedRun& heir, RunKeeper& keeper) {
  const Directory& directory = keeper.directory();
  Listings listings;
  listings[heir.run->id()] = {.name = name, .trains = true};
  const std::optional<ListedRun> holder = directory.ByName(name);
  if (!holder || listings.contains(holder->run->id())) return keeper.Relist(listings);

  // One that is only evaluating may have been waiting for this trainer.
  const bool stays = IsBlank(*holder) || (IsUntrained(*holder) && IsConnected(*holder));
  const std::string new_name = stays ? name : directory.NextNumberedName(name);
  Listing& moved = listings[holder->run->id()] = {.name = new_name, .trains = holder->listing.trains};
  if (stays) {
    moved.host = heir.run->id();
    for (const ListedRun& guest : directory.GuestsOf(holder->run->id())) listings.try_emplace(guest.run->id(), moved);
  }
  RECMETER_RETURN_IF_ERROR(keeper.Relist(listings));
  if (stays) {
    holder->run->Announce("");
    return ClearGuests(heir, keeper);
  }
  Log(LogLevel::kInfo,
      absl::StrCat("run ", Quote(name), " is now ", Quote(new_name), ", since another start took its name"));
  holder->run->Announce(
      absl::StrCat("another job has taken the name ", Quote(name), ", so this one goes on as ", Quote(new_name)));
  if (IsConnected(*holder)) {
    heir.run->Announce(
        absl::StrCat("another job was still sending to ", Quote(name), ", and goes on as ", Quote(new_name)));
  }
  return absl::OkStatus();
}

// The place that the rank has, or that a start of its peers has for it, or else the first in a new start.
absl::StatusOr<Place> FindPlace(const StartRequest& request, RunKeeper& keeper) {
  const Directory& directory = keeper.directory();
  const Membership& membership = request.membership;
  for (const ListedRun& listed : Family(request.run, directory)) {
    if (!request.run_id.empty()) {
      if (listed.run->id() == request.run_id) return Seat(listed, request, /*next_attempt=*/1);
      continue;
    }
    const auto attempt = ProgressOf(listed)->attempt;
    if (attempt->world_size != membership.world_size || attempt->launch_id != membership.launch_id ||
        !CheckFits(listed, request.config).ok()) {
      continue;
    }
    RECMETER_ASSIGN_OR_RETURN(Place place, Seat(listed, request, /*next_attempt=*/0));
    if (place.attempt != 0) return place;
    break;
  }
  if (!request.run_id.empty()) return RunIsGone(request.run, request.run_id);

  const bool trains = request.purpose == Purpose::kTrain;
  const std::optional<ListedRun> holder = directory.ByName(request.run);
  if (holder && IsBlank(*holder) && ProgressOf(*holder)->schema->config().current_defaults &&
      CheckFits(*holder, request.config).ok()) {
    RECMETER_RETURN_IF_ERROR(
        keeper.Tag(*holder->run, request.tags, /*alone=*/true));  // Another job may have opened it.
    return Seat(*holder, request, NextAttempt(*holder, directory));
  }
  Listing listing{.name = request.run, .trains = trains && !holder};
  if (holder) {
    RECMETER_RETURN_IF_ERROR(trains && !IsBlank(*holder) ? keeper.CheckRoomForName(request.run)
                                                         : ClearGuests(*holder, keeper));
    listing.host = holder->run->id();
  }
  RECMETER_ASSIGN_OR_RETURN(const ListedRun created,
                            keeper.Create(listing, request.config, MustFit(request, directory)));
  return Seat(created, request, holder && (!trains || IsUntrained(*holder)) ? NextAttempt(*holder, directory) : 1);
}

// The run that `origin` means. Fills in its attempt if only a writer is known.
absl::StatusOr<ListedRun> FindOrigin(const std::string& name, CheckpointOrigin& origin, const RunKeeper& keeper) {
  for (const ListedRun& listed : Family(name, keeper.directory())) {
    if (!origin.run_id.empty()) {
      if (listed.run->id() == origin.run_id) return listed;
    } else if (!origin.writer_id.empty()) {
      origin.attempt = listed.run->AttemptOf(origin.writer_id).value_or(0);
      if (origin.attempt != 0) return listed;
    } else if (listed.listing.name == name && !listed.IsGuest()) {
      return listed;
    }
  }
  if (!keeper.stores_runs() && !(origin.run_id.empty() && origin.writer_id.empty())) {
    return absl::FailedPreconditionError("recmeterd keeps no checkpoints, since it runs without --data-dir");
  }
  return absl::NotFoundError(
      "the run to continue is lost: it was deleted or never arrived, or recmeterd has another data folder");
}

absl::StatusOr<Place> Resume(StartRequest& request, RunKeeper& keeper) {
  RECMETER_ASSIGN_OR_RETURN(const ListedRun origin, FindOrigin(request.run, request.origin, keeper));
  RECMETER_RETURN_IF_ERROR(CheckFits(origin, request.config));
  RECMETER_RETURN_IF_ERROR(RunKeeper::WithTagsOf(*origin.run, request.tags).status());  // Before it fences anyone out.
  return Seat(origin, request, NextAttempt(origin, keeper.directory()));
}

void WarnIfWindowCannotFill(const ListedRun& listed) {
  const auto progress = ProgressOf(listed);
  if (progress->run->device) return;
  const Plan plan = EnginePlan(progress->schema->plan());
  const int64_t rows = MostWindowRowsOnCpu(plan);
  if (rows == plan.window_rows) return;
  listed.run->Announce(
      absl::StrCat("on the CPU, recmeterd's host has memory for only ", rows, " of the window's ", plan.window_rows,
                   " rows, so window values will cover no more than that; give the run a window to choose its size"));
}

}  // namespace

absl::StatusOr<Started> Start(StartRequest request, RunKeeper& keeper) {
  RECMETER_RETURN_IF_ERROR(CheckName("the run's name", request.run, keeper.limits()));
  RECMETER_RETURN_IF_ERROR(CheckWriter(request.writer_id, request.membership, keeper.limits()));
  const bool resumes = request.purpose == Purpose::kResume;
  if (!resumes) request.origin = {};
  RECMETER_ASSIGN_OR_RETURN(request.config, CompleteConfig(std::move(request.config), keeper.limits()));
  RECMETER_ASSIGN_OR_RETURN(const Place place, resumes ? Resume(request, keeper) : FindPlace(request, keeper));
  RECMETER_RETURN_IF_ERROR(keeper.Tag(*place.run.run, std::move(request.tags)));
  const Listing& listing = place.run.listing;
  const bool claims = request.purpose != Purpose::kEvaluate;
  if (claims && (!listing.trains || (resumes && listing.name != request.run))) {
    // A start that has evaluated first was made without its window.
    if (MustFit(request, keeper.directory())) RECMETER_RETURN_IF_ERROR(place.run.run->Wake());
    RECMETER_RETURN_IF_ERROR(PassNameOn(request.run, place.run, keeper));
  }
  if (claims && request.run_id.empty() && request.membership.rank == 0) WarnIfWindowCannotFill(place.run);
  return Started{.run_id = place.run.run->id(),
                 .attempt = place.attempt,
                 .origin_attempt = request.origin.attempt,
                 .guest = place.run.IsGuest() && !claims};
}

}  // namespace recmeter::server
