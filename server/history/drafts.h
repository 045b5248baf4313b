#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "server/history/changes.h"
#include "server/history/options.h"

namespace recmeter::server {

// The points of one attempt that the store has yet to get. They are thinned as stored ones are, so they stay bounded
// while the store is slow or failing.
class Drafts {
 public:
  explicit Drafts(const HistoryOptions& options) : options_(options) {}

  const Grid& grid() const { return grid_; }
  size_t size() const { return drafts_.size(); }

  // That of the cell of `place`, when the run has `rows`. It is valid until the next call.
  Draft& At(const BatchPlace& place, int64_t rows);

  // Widens the cells to at least those of `grid`.
  void Adopt(const Grid& grid);

  // In order.
  std::vector<Draft> Take();
  // The same up to the last point that is over when the run is at `front`.
  std::vector<Draft> TakeBefore(const Position& front);

  // Forgets the grid too.
  void Clear();

 private:
  using Key = std::pair<bool, int64_t>;  // Whether it has steps, and the cell.

  struct Entry {
    Position position;
    Draft draft;
  };

  Key KeyOf(const Position& position) const;
  void Regroup();

  HistoryOptions options_;
  Grid grid_;
  std::map<Key, Entry> drafts_;
};

}  // namespace recmeter::server
