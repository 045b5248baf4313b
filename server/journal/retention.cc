#include "server/journal/retention.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/journal/extraction.h"
#include "server/journal/saved_checkpoints.h"

namespace recmeter::server {
namespace {

// How much further back the log reaches for a rank that lags, and at least for one that has sent nothing.
constexpr int64_t kMostLagBytes = int64_t{1} << 30;
constexpr int64_t kMostSilenceBytes = int64_t{4} << 20;

// An announcement may trail its step's batches by this share of a window.
constexpr int64_t kMarginsPerWindow = 4;

// A run without writers that has not changed for this long waits for no rank any more.
constexpr Duration kAbandonedAfter = std::chrono::minutes(10);

// A run's last change, or a reason to tidy, comes this share of StorageOptions::quiet before the work, so that the
// answers to its writers go first.
constexpr int kPausesPerQuiet = 10;

// A save costs one for each so many bytes that it replays, within bounds. A run earns one a second, and this many for
// each --segment-bytes.
constexpr double kBytesPerSave = 8 << 20;
constexpr double kDearestSave = 8;
constexpr double kSavesPerSegment = 16;

// The room that it takes to begin a few segments and to save a checkpoint.
constexpr int64_t kOpeningsInReserve = 5;

// Other runs go on while a batch waits for files to go, and may take the room. And a file may refuse to go.
constexpr int kMostWaits = 16;

// A file goes only after a sync, and batches can be written far faster than they are synced. So they wait for the disk
// once this much has yet to go.
int64_t MostLeavingBytes(const Journal& journal) {
  const std::vector<Stretch>& stretches = journal.timeline().stretches();
  const int64_t segment_bytes = stretches.size() > 1 ? stretches[stretches.size() - 2].bytes : 0;
  return std::max(journal.Sizing().LeewayBytes(), 2 * segment_bytes);
}

// The newest checkpoint may be a mere read of the model, or one whose saving never ended. So the one before it keeps
// its window if much of that is the newest's anyway.
std::optional<Checkpoint> FallbackOf(const Timeline& timeline) {
  const std::vector<Checkpoints::Mark>& known = timeline.checkpoints().known;
  if (known.size() < 2) return std::nullopt;
  const Checkpoints::Mark& previous = known[known.size() - 2];
  if (SaturatingAdd(previous.position, 3 * timeline.window_rows() / 4) < known.back().position) return std::nullopt;
  return previous.place;
}

}  // namespace

void Retention::NoteAnnouncement() {
  if (journal_.timeline().checkpoints().IsFull()) TellOfThinning();
  Trim();
}

void Retention::NoteCheckpoints() {
  run_.checkpoints = std::make_shared<Checkpoints>(journal_.timeline().checkpoints());
}

void Retention::Trim() {
  LetGo(journal_.timeline(), CurrentClaims());
  tidy_at_ = std::min(tidy_at_, Clock::now() + journal_.options().quiet / kPausesPerQuiet);
}

Claims Retention::CurrentClaims() const {
  Claims claims = LeastClaims();
  const uint64_t attempt = run_.attempt->number;
  const Timeline& timeline = journal_.timeline();
  claims.fallback = FallbackOf(timeline);
  if (phase() == Phase::kAbandoned || attempt == 0) return claims;
  if (phase() < Phase::kFinished) claims.margin_rows = timeline.window_rows() / kMarginsPerWindow;
  const int64_t most_bytes = std::min(kMostLagBytes, journal_.Room() / 2);
  std::optional<int64_t> slowest;
  for (const RankState& rank : run_.ranks) {
    if (rank.step && !rank.closed) slowest = std::min(*rank.step, slowest.value_or(INT64_MAX));
  }
  if (slowest) claims.laggards.push_back({{attempt, *slowest}, most_bytes});
  if (const Checkpoint first = run_.Slowest(); first.step == kBeforeAnyStep) {
    // A rank that has sent nothing may never send, but it may also be the one that is loading a checkpoint.
    const std::vector<Checkpoint>& kept = timeline.checkpoints().kept;
    const bool may_rewind = !kept.empty() && kept.front().attempt < attempt &&
                            (timeline.cuts().empty() || timeline.cuts().back().attempt < attempt);
    const int64_t silence_bytes = std::max(kMostSilenceBytes, journal_.Sizing().window_bytes / 2);
    claims.laggards.push_back({first, may_rewind ? most_bytes : std::min(most_bytes, silence_bytes)});
  }
  return claims;
}

Time Retention::Advance(bool has_writers) {
  if (!journal_.stored() || !healthy()) return kNever;
  const Time now = Clock::now();
  const Duration quiet = journal_.options().quiet;
  const Phase before = phase();
  if (std::exchange(sequence_, run_.sequence) != run_.sequence) changed_ = now;
  if (const uint64_t from = owner_.first_needed_segment(); std::exchange(evaluations_from_, from) < from) {
    tidy_at_ = std::min(tidy_at_, now + quiet / kPausesPerQuiet);
  }
  const bool has_closed = !has_writers && std::ranges::all_of(run_.ranks, &RankState::closed);
  const std::pair<Phase, Time> beginnings[] = {
      {Phase::kQuiet, changed_ + quiet},
      {Phase::kFinished, has_closed ? changed_ + quiet / kPausesPerQuiet : kNever},
      {Phase::kAbandoned, has_writers ? kNever : changed_ + std::max(quiet, kAbandonedAfter)}};
  phase_ = Phase::kBusy;
  Time next_phase = kNever;
  for (const auto& [later, begins] : beginnings) {
    if (now >= begins) phase_ = later;
    next_phase = now >= begins ? kNever : std::min(next_phase, begins);
  }
  if (journal_.timeline().is_tidy()) return kNever;
  if (phase_ > before || now >= tidy_at_) {
    const bool has_more = TidyOneFile();
    tidy_at_ = has_more ? now : kNever;
  }
  return std::min(tidy_at_, next_phase);
}

bool Retention::TidyOneFile() {
  const Claims claims = CurrentClaims();
  LetGo(journal_.timeline(), claims);
  if (!healthy() || !journal_.CheckRoomForChange().ok()) return false;
  const std::vector<Stretch>& stretches = journal_.timeline().stretches();
  const std::vector<Holding> holdings = Hold(journal_.timeline(), claims);
  std::erase_if(looks_,
                [&](const auto& look) { return std::ranges::count(stretches, look.first, &Stretch::file) == 0; });
  // From the newest on, since where a window ends says where it begins.
  for (size_t i = stretches.size(); i-- > 0;) {
    const Look look{.ends = holdings[i].ends,
                    .is_newest = i + 1 == stretches.size(),
                    .keeps_lifetime = holdings[i].is_in_tail && phase() < Phase::kFinished};
    if (!IsWorthALook(stretches[i], holdings[i], look)) continue;
    if (const auto last = looks_.find(stretches[i].file); last != looks_.end() && last->second == look) continue;
    looks_[stretches[i].file] = look;
    if (look.is_newest) {
      const uint64_t segment = journal_.Segment();
      owner_.rotate();
      has_failed_to_tidy_ = has_failed_to_tidy_ || journal_.Segment() == segment;
      return true;
    }
    if (!window_.Flush().ok()) return false;
    const absl::StatusOr<std::vector<Stretch>> pieces = Extract(
        journal_, {i, claims, look.keeps_lifetime, LeastSavedBytes(stretches[i])}, run_.schema->plan(), runtime_);
    if (!pieces.ok()) {
      Log(LogLevel::kWarning, absl::StrCat("run ", Quote(run_.run->name->Get()),
                                           " keeps more of its log than it needs: ", pieces.status().message()));
      journal_.KeepOnlyStretches();
      has_failed_to_tidy_ = true;
    } else if (!pieces->empty()) {
      Timeline next = journal_.timeline();
      next.Replace(i, 1, *pieces);
      LetGo(std::move(next), claims);
    }
    return true;
  }
  const bool awaits_nothing = claims.laggards.empty() && claims.evaluations_from == UINT64_MAX;
  if (phase() >= Phase::kFinished && awaits_nothing && !has_failed_to_tidy_ && stretches.size() > 1) {
    journal_.Adopt(journal_.timeline(), /*is_tidy=*/true);
  }
  return false;
}

bool Retention::IsWorthALook(const Stretch& stretch, const Holding& holding, const Look& look) const {
  if (stretch.IsHole() || holding.has_open_evaluation) return false;
  const SegmentSizing sizing = journal_.Sizing();
  const int64_t least_bytes = LeastSavedBytes(stretch);
  // Work on a window that is still moving writes lifetime states, as openings do.
  const int64_t state_bytes =
      std::max(look.is_newest ? sizing.opening_bytes : 0, look.keeps_lifetime ? 2 * sizing.BytesPerOpening() : 0);
  // A segment of version 1 counts as all evaluations until it is copied. It would be read at each move of the window.
  const bool is_moving = holding.is_in_tail && phase() == Phase::kBusy;
  if (is_moving && stretch.evaluation_bytes == stretch.bytes) return false;
  if (stretch.evaluation_bytes >= std::max(least_bytes, look.is_newest ? state_bytes : 0)) return true;
  if (is_moving) return false;
  const Timeline& timeline = journal_.timeline();
  const bool has_moved = timeline.history().position > timeline.window_rows() || !timeline.cuts().empty();
  const int64_t edge_bytes = std::max({least_bytes, sizing.SlackBytes(), state_bytes});
  if (has_moved && (holding.is_edge || look.is_newest) && stretch.row_bytes >= edge_bytes) return true;
  const bool needs_opening = holding.is_start || look.keeps_lifetime || look.is_newest;
  return !needs_opening && stretch.bytes - stretch.row_bytes >= std::max(least_bytes, stretch.bytes / 4);
}

int64_t Retention::LeastSavedBytes(const Stretch& stretch) const {
  constexpr int64_t kNegligibleBytes = 64 << 10;
  const SegmentSizing sizing = journal_.Sizing();
  return std::max(std::clamp<int64_t>(sizing.most_bytes / 4, 1, kNegligibleBytes),
                  std::min(sizing.SlackBytes(), stretch.bytes / 4));
}

void Retention::LetGo(Timeline timeline, const Claims& claims) {
  if (!healthy()) return;
  const Timeline next = WithoutUnneeded(std::move(timeline), claims);
  const auto files = [](const Timeline& of) {
    std::vector<uint64_t> numbers;
    for (const Stretch& stretch : of.stretches()) {
      if (!stretch.IsHole()) numbers.push_back(stretch.file);
    }
    return numbers;
  };
  if (files(next) != files(journal_.timeline()) && journal_.CheckRoomForChange().ok()) {
    SaveCheckpointsMissingFrom(next);
    if (healthy()) journal_.Adopt(next);
  }
  if (healthy()) ForgetForWantOfRoom(ThinSavedCheckpoints(journal_));
}

void Retention::SaveCheckpointsMissingFrom(const Timeline& next) {
  const Time now = Clock::now();
  const auto bytes = static_cast<double>(journal_.written_bytes() - saves_earned_bytes_);
  saves_left_ =
      std::min(kMostSaves, saves_left_ + std::chrono::duration<double>(now - saves_earned_at_).count() +
                               kSavesPerSegment * bytes / static_cast<double>(journal_.options().segment_bytes));
  saves_earned_at_ = now;
  saves_earned_bytes_ = journal_.written_bytes();

  const Timeline& timeline = journal_.timeline();
  std::vector<Checkpoint> crowded;
  std::vector<Checkpoint> failed;
  for (const Checkpoints::Mark& mark : timeline.checkpoints().known) {
    if (!timeline.HasWindowOf(mark.place) || next.HasWindowOf(mark.place)) continue;
    const std::optional<Route> route = timeline.LifetimeRouteTo(mark.place);
    if (saves_left_ <= 0 || !route) {
      crowded.push_back(mark.place);
      continue;
    }
    saves_left_ -= std::clamp(static_cast<double>(RowBytesOn(timeline, *route)) / kBytesPerSave, 1.0, kDearestSave);
    if (!window_.Flush().ok()) return;
    if (const absl::Status status = SaveCheckpoint(journal_, *route, run_.schema->plan(), runtime_); !status.ok()) {
      Log(LogLevel::kDebug,
          absl::StrCat("the checkpoint at ", NameOf(mark.place), " is not saved: ", status.message()));
      failed.push_back(mark.place);
    }
  }
  if (!healthy()) return;
  ForgetCheckpoints(crowded);
  if (!crowded.empty()) TellOfThinning();
  ForgetForWantOfRoom(failed);
}

void Retention::ForgetCheckpoints(const std::vector<Checkpoint>& lost) {
  if (lost.empty()) return;
  for (const Checkpoint& checkpoint : lost) journal_.timeline().Forget(checkpoint);
  journal_.Write({.checkpoints = journal_.timeline().checkpoints()});
  NoteCheckpoints();
}

void Retention::TellOfThinning() {
  if (std::exchange(told_attempt_, run_.attempt->number) == run_.attempt->number) return;
  owner_.notify(
      "the run has so many checkpoints that the daemon gives up some of the older ones, whose tokens then restore "
      "nothing; it keeps the latest, and others spread over the run");
}

void Retention::ForgetForWantOfRoom(const std::vector<Checkpoint>& lost) {
  if (lost.empty()) return;
  ForgetCheckpoints(lost);
  owner_.notify(absl::StrCat(
      "the daemon has no room for the lifetime values of the checkpoint at ", NameOf(lost.back()),
      lost.size() > 1 ? absl::StrCat(" and ", lost.size() - 1, " before it") : "", "; its token restores nothing now"));
}

absl::Status Retention::MakeRoomForBatch(int64_t bytes) {
  if (!journal_.stored()) return absl::OkStatus();
  // Once a segment.
  if (!journal_.SegmentHasEntries()) {
    journal_.WaitForDrops(MostLeavingBytes(journal_));
    FreeDisk(kOpeningsInReserve * journal_.opening_bytes() + 2 * bytes);
  }
  if (journal_.CheckRoomForBatch(bytes).ok()) return journal_.failure();
  if (journal_.SegmentIsFull() && journal_.CheckRoomForChange().ok()) owner_.rotate();
  for (int wait = 1;; ++wait) {
    const bool will_fit = FreeDisk(bytes);
    if (!will_fit) LetGo(journal_.timeline(), LeastClaims());
    if (journal_.CheckRoomForChange().ok()) ForgetForWantOfRoom(ThinSavedCheckpoints(journal_));
    journal_.WaitForAllDrops();
    RECMETER_RETURN_IF_ERROR(journal_.failure());
    absl::Status status = journal_.CheckRoomForBatch(bytes);
    // On a disk that was too full for any change, the first wait is what allows one.
    if (status.ok() || (wait > 1 && !will_fit) || wait == kMostWaits) return status;
  }
}

bool Retention::FreeDisk(int64_t bytes) {
  const int64_t room = journal_.Room();
  if (room >= bytes) return true;
  if (!healthy() || !journal_.CheckRoomForChange().ok()) return false;
  Timeline leaner = journal_.timeline();
  std::vector<Checkpoint> expired;
  while (room + BytesOf(leaner) - BytesOf(WithoutUnneeded(leaner, LeastClaims())) < bytes) {
    if (leaner.checkpoints().kept.empty()) return false;
    expired.push_back(leaner.GiveUpOldest());
  }
  if (!expired.empty()) {
    if (!journal_.Write({.checkpoints = leaner.checkpoints()})) return false;
    NoteCheckpoints();
  }
  for (const Checkpoint& checkpoint : expired) {
    const std::string what = absl::StrCat(" gave up its checkpoint at ", NameOf(checkpoint), " for want of disk");
    Log(LogLevel::kWarning,
        absl::StrCat("run ", Quote(run_.run->name->Get()), what, ": make room, or raise --max-disk-bytes"));
    owner_.notify("the daemon" + what + "; its token restores the lifetime values at most");
  }
  LetGo(journal_.timeline(), LeastClaims());
  return true;
}

}  // namespace recmeter::server
