#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace recmeter::server {

inline constexpr int64_t kBeforeAnyStep = std::numeric_limits<int64_t>::min();

// A place in the life of a job. Later attempts come after all the steps of earlier ones.
struct Checkpoint {
  uint64_t attempt = 0;
  int64_t step = 0;

  auto operator<=>(const Checkpoint&) const = default;
};

// For messages.
std::string NameOf(const Checkpoint& checkpoint);

// The checkpoints that a run's ranks have announced. A trainer announces one whenever it reads its model's state, so
// the latest few may all be reads; both lists therefore thin out bunches before they let go of their oldest.
struct Checkpoints {
  struct Mark {
    Checkpoint place;
    int64_t position = 0;  // RowHistory::position when it was announced.
  };

  bool Knows(const Checkpoint& place) const;

  // Adds one that it does not know, or makes one of `known` kept again.
  void Add(const Mark& mark, int64_t most_kept, int64_t window_rows);

  // Whether each new one costs another.
  bool IsFull() const;

  void Forget(const Checkpoint& place);

  std::vector<Checkpoint> kept;               // Those whose windows the log holds on to, oldest first.
  std::optional<Checkpoint> newest_expired;   // Of those that have left `kept`.
  std::optional<Checkpoint> newest_given_up;  // Of those, the newest that left for want of disk.
  std::vector<Mark> known;                    // The kept ones, and those of which at least the lifetime state stays.
  int64_t longest_gap = 0;                    // In rows between announcements, less the rows since.
};

}  // namespace recmeter::server
