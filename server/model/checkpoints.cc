#include "server/model/checkpoints.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

using Mark = Checkpoints::Mark;

constexpr int64_t kMostUnkept = 128;

// A checkpoint is bunched with the one before it if it follows within a window, or within this share of the longest
// gap.
constexpr int64_t kBunchesPerGap = 4;

int64_t PositionOf(const std::vector<Mark>& known, const Checkpoint& place) {
  const auto found = std::ranges::find(known, place, &Mark::place);
  return found == known.end() ? 0 : found->position;
}

// The first that is bunched, apart from the newest, or else the oldest.
size_t LeastWorthKeeping(const Checkpoints& all, int64_t spacing) {
  for (size_t i = 1; i + 1 < all.kept.size(); ++i) {
    if (PositionOf(all.known, all.kept[i]) - PositionOf(all.known, all.kept[i - 1]) < spacing) return i;
  }
  return 0;
}

// The one that followed its predecessor soonest, for its age.
std::optional<Checkpoint> LeastWorthKnowing(const Checkpoints& all) {
  std::optional<Checkpoint> least;
  double least_worth = 0.0;
  for (size_t i = 1; i + 1 < all.known.size(); ++i) {
    const Mark& mark = all.known[i];
    if (std::ranges::binary_search(all.kept, mark.place)) continue;
    const auto gap = static_cast<double>(mark.position - all.known[i - 1].position);
    const auto age = static_cast<double>(std::max<int64_t>(all.known.back().position - mark.position, 1));
    if (!least || gap / age < least_worth) {
      least = mark.place;
      least_worth = gap / age;
    }
  }
  return least;
}

}  // namespace

std::string NameOf(const Checkpoint& checkpoint) {
  return absl::StrCat("step ", checkpoint.step, " of attempt ", checkpoint.attempt);
}

bool Checkpoints::Knows(const Checkpoint& place) const {
  return std::ranges::binary_search(known, place, {}, &Mark::place);
}

void Checkpoints::Add(const Mark& mark, int64_t most_kept, int64_t window_rows) {
  if (!Knows(mark.place)) {
    const int64_t gap = std::max<int64_t>(mark.position - (known.empty() ? 0 : known.back().position), 0);
    longest_gap = std::max(longest_gap - gap, gap);
    known.insert(std::ranges::lower_bound(known, mark.place, {}, &Mark::place), mark);
  }
  if (!std::ranges::binary_search(kept, mark.place))
    kept.insert(std::ranges::lower_bound(kept, mark.place), mark.place);
  while (std::ssize(kept) > most_kept) {
    const size_t leaving = LeastWorthKeeping(*this, std::max(window_rows, longest_gap / kBunchesPerGap));
    newest_expired = std::max(newest_expired.value_or(kept[leaving]), kept[leaving]);
    kept.erase(kept.begin() + static_cast<ptrdiff_t>(leaving));
  }
  if (std::ssize(known) - std::ssize(kept) > kMostUnkept) {
    if (const std::optional<Checkpoint> least = LeastWorthKnowing(*this)) Forget(*least);
  }
}

bool Checkpoints::IsFull() const { return std::ssize(known) - std::ssize(kept) >= kMostUnkept; }

void Checkpoints::Forget(const Checkpoint& place) {
  std::erase(kept, place);
  std::erase_if(known, [&](const Mark& mark) { return mark.place == place; });
}

}  // namespace recmeter::server
