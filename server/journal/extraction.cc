#include "server/journal/extraction.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "server/journal/rebuild.h"

// The file is read twice. The first time it is divided into grains, as if segments had ended every few batches, and
// the usual rules say which of those are needed. The second time they are copied, neighbours into one extract.

namespace recmeter::server {
namespace {

constexpr int64_t kGrainsPerWindow = 128;

// A stretch, and how many training entries it has.
struct Counted {
  Stretch stretch;
  int64_t entries = 0;
  bool is_end = false;  // As in Holding.
};

// Whether an entry of `place` is the first after a checkpoint.
bool PassesCheckpoint(const Timeline& timeline, const RowHistory& before, const Checkpoint& place) {
  const auto passes = [&](const Checkpoint& checkpoint) { return before.furthest <= checkpoint && place > checkpoint; };
  return std::ranges::any_of(timeline.checkpoints().kept, passes) ||
         std::ranges::any_of(timeline.cuts(), passes, &Cut::checkpoint);
}

absl::StatusOr<std::vector<Counted>> ReadGrains(const Journal& journal, const Stretch& whole, RowHistory history) {
  const Timeline& timeline = journal.timeline();
  std::vector<Counted> grains = {{StretchAfter(history, whole.segment)}};
  const auto read = [&](const Entry& entry, const RawRecord& raw) {
    if (entry.evaluation) return absl::OkStatus();
    const bool is_full = history.position - grains.back().stretch.position > timeline.window_rows() / kGrainsPerWindow;
    if (grains.back().entries > 0 &&
        (is_full || (entry.origin && PassesCheckpoint(timeline, history, entry.origin->place)))) {
      grains.push_back({StretchAfter(history, whole.segment)});
    }
    AddEntry(entry, std::ssize(raw.fields) + std::ssize(raw.payload), grains.back().stretch);
    ++grains.back().entries;
    AddEntry(entry, timeline.window_rows(), history);
    return absl::OkStatus();
  };
  RECMETER_RETURN_IF_ERROR(journal.ReadStretch(whole, read));
  return grains;
}

// Joins the grains into holes and into the stretches to copy, which still have the number of the whole's file.
std::vector<Counted> JoinGrains(Timeline timeline, const Extraction& extraction, const std::vector<Counted>& grains,
                                bool has_lifetimes) {
  const Stretch whole = timeline.stretches()[extraction.stretch];
  std::vector<Stretch> stretches;
  for (const Counted& grain : grains) {
    stretches.push_back(grain.stretch);
    stretches.back().file = whole.file;
    stretches.back().has_lifetime = has_lifetimes;
  }
  timeline.Replace(extraction.stretch, 1, stretches);
  const std::vector<Holding> holdings = Hold(timeline, extraction.claims);
  std::vector<Counted> pieces;
  for (size_t i = 0; i < grains.size(); ++i) {
    const Holding& holding = holdings[extraction.stretch + i];
    Stretch next = holding.is_needed ? stretches[i] : stretches[i].AsHole();
    next.has_lifetime =
        holding.is_start || (holding.is_needed && i == 0 && extraction.keeps_lifetime && whole.has_lifetime);
    if (pieces.empty() || holding.is_start || holding.is_end || pieces.back().stretch.file != next.file) {
      pieces.push_back({std::move(next), grains[i].entries, holding.is_end});
    } else {
      pieces.back().stretch.Absorb(next);
      pieces.back().entries += grains[i].entries;
    }
  }
  return pieces;
}

// Writes the pieces' extracts, and gives them their files and sizes.
class PieceWriter {
 public:
  PieceWriter(Journal& journal, const Stretch& whole, RowHistory history, std::vector<Counted>& pieces,
              ScratchWindow& scratch)
      : journal_(journal), whole_(whole), history_(std::move(history)), pieces_(pieces), scratch_(scratch) {}

  // `to_whole` is the route to the lifetime state before the first piece, if one is needed.
  absl::Status Write(const std::optional<Route>& to_whole) {
    for (size_t i = 0; i < pieces_.size(); ++i) {
      if (pieces_[i].stretch.has_lifetime && !HasLifetimeAlready(i)) last_to_compute_ = i;
    }
    if (last_to_compute_ && to_whole) {
      RECMETER_RETURN_IF_ERROR(RebuildWindow(journal_, *to_whole, scratch_.plan, scratch_.window).status());
    }
    RECMETER_RETURN_IF_ERROR(Begin());
    RECMETER_RETURN_IF_ERROR(
        journal_.ReadStretch(whole_, [this](const Entry& entry, const RawRecord& raw) { return Copy(entry, raw); }));
    return Finish();
  }

 private:
  bool HasLifetimeAlready(size_t piece) const { return piece == 0 && whole_.has_lifetime; }

  absl::Status Begin() {
    const Stretch& piece = pieces_[current_].stretch;
    if (piece.IsHole()) return absl::OkStatus();
    std::string lifetime;
    if (piece.has_lifetime) {
      RECMETER_ASSIGN_OR_RETURN(
          lifetime, HasLifetimeAlready(current_) ? journal_.ReadEncodedLifetime(whole_) : scratch_.EncodeLifetime());
    }
    RECMETER_ASSIGN_OR_RETURN(extract_, journal_.BeginExtract(history_, lifetime));
    return absl::OkStatus();
  }

  absl::Status Copy(const Entry& entry, const RawRecord& raw) {
    if (entry.evaluation) return absl::OkStatus();
    if (pieces_[current_].entries == 0) {
      RECMETER_RETURN_IF_ERROR(Finish());
      if (++current_ == pieces_.size()) return MalformedRecord("the file has changed since it was last read");
      RECMETER_RETURN_IF_ERROR(Begin());
    }
    --pieces_[current_].entries;
    AddEntry(entry, journal_.timeline().window_rows(), history_);
    if (extract_) RECMETER_RETURN_IF_ERROR(extract_->Append(raw));
    // No dropped entry comes before a start, so none is applied.
    return current_ < last_to_compute_ ? ApplyEntry(scratch_.plan, entry, raw.payload, scratch_.window)
                                       : absl::OkStatus();
  }

  absl::Status Finish() {
    const std::unique_ptr<ExtractWriter> extract = std::move(extract_);
    if (!extract) return absl::OkStatus();
    pieces_[current_].stretch.file = extract->end().segment;
    pieces_[current_].stretch.bytes = extract->end().offset;
    return journal_.log().FinishExtract(*extract);
  }

  Journal& journal_;
  const Stretch& whole_;
  RowHistory history_;
  std::vector<Counted>& pieces_;
  ScratchWindow& scratch_;
  std::optional<size_t> last_to_compute_;  // Of the pieces whose lifetime state takes a replay.
  size_t current_ = 0;
  std::unique_ptr<ExtractWriter> extract_;
};

// About how much less the log takes with the pieces in the place of `whole`.
int64_t BytesSavedBy(const std::vector<Counted>& pieces, const Stretch& whole, int64_t window_rows) {
  const int64_t opening_bytes = std::max<int64_t>(whole.bytes - whole.row_bytes - whole.evaluation_bytes, 0);
  int64_t saved = whole.bytes;
  int64_t bytes_before = 0;
  for (const Counted& piece : pieces) {
    saved -= piece.stretch.row_bytes + (piece.stretch.has_lifetime ? opening_bytes : 0);
    // A window that is known to end later begins later too, perhaps in another file.
    if (piece.is_end && piece.stretch.position > window_rows) saved += std::exchange(bytes_before, 0);
    bytes_before += piece.stretch.row_bytes;
  }
  return saved;
}

}  // namespace

absl::StatusOr<std::vector<Stretch>> Extract(Journal& journal, const Extraction& extraction, const Plan& plan,
                                             Runtime& runtime) {
  const Timeline& timeline = journal.timeline();
  const Stretch& whole = timeline.stretches()[extraction.stretch];
  const std::optional<Route> to_whole = timeline.LifetimeRouteToBorder(extraction.stretch);
  RECMETER_ASSIGN_OR_RETURN(const RowHistory history, journal.ReadHistory(whole));
  RECMETER_ASSIGN_OR_RETURN(const std::vector<Counted> grains, ReadGrains(journal, whole, history));
  std::vector<Counted> pieces = Aside([&] { return JoinGrains(timeline, extraction, grains, to_whole.has_value()); });

  std::vector<Stretch> stretches;
  if (BytesSavedBy(pieces, whole, timeline.window_rows()) < extraction.least_saved_bytes) return stretches;
  int64_t written_bytes = 0;
  for (const Counted& piece : pieces) {
    written_bytes += piece.stretch.row_bytes + (piece.stretch.has_lifetime ? journal.opening_bytes() : 0);
  }
  RECMETER_RETURN_IF_ERROR(journal.CheckRoomForChange(written_bytes));
  ScratchWindow scratch(plan, runtime);
  RECMETER_RETURN_IF_ERROR(PieceWriter(journal, whole, history, pieces, scratch).Write(to_whole));
  for (Counted& piece : pieces) stretches.push_back(std::move(piece.stretch));
  return stretches;
}

}  // namespace recmeter::server
