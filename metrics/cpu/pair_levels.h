#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/cpu/mass_list.h"
#include "metrics/cpu/pages.h"
#include "metrics/cpu/ring.h"
#include "metrics/cpu/scratch.h"
#include "metrics/pairs.h"

namespace recmeter::cpu {

// Keeps a window's ordered pairs up to date at a cost that follows the rows that entered and left.
//
// A level is a MassList for each class, and the levels add up to the window. The first, the base, is built from the
// ring. A read makes one more, a delta, of the rows that entered and left since the last, and adds its pairs with
// itself and with the others. Levels of like size are merged.
class PairLevels {
 public:
  // What Advance has to do.
  struct Backlog {
    int64_t rows = 0;
    int64_t scratch_bytes = 0;
  };

  // Smaller windows may not fit their memory, and would gain nothing.
  static constexpr int64_t kLeastRows = 16'384;

  // It uses `memory`, which must outlive it, only from an Update until Clear.
  explicit PairLevels(const Pages& memory) : memory_(memory) {}

  static int64_t MemoryBytes(int64_t capacity) { return 16 * capacity; }
  static int64_t ScratchBytes(int64_t capacity, int threads);

  // Copies the rows that the next `count` after the end of `ring`, which do not wrap, will overwrite.
  void NoteLeaving(const Ring& ring, RingColumns columns, int64_t count);

  Backlog BacklogOf(const Ring& ring) const;

  // Does as much of Update's work as the workspace has room for, short of building a base.
  void Advance(const Ring& ring, RingColumns columns, Workspace workspace);

  // Catches up with the ring, whose rows have the mass `window`. Returns nothing, and is clear, if the levels do not
  // fit their memory. That takes distinct scores with soft labels, which have mass in both classes.
  std::optional<PairSums> Update(const Ring& ring, RingColumns columns, Mass window, Workspace workspace);

  void Clear() { levels_.clear(); }

 private:
  struct Level {
    MassList negative;
    MassList positive;
    int roundings;  // Bounds the error that merges have added, in roundings of the gross mass.

    int64_t Keys() const { return negative.size + positive.size; }
  };

  int64_t CapacitySteps() const;
  int64_t MostLeavingRows() const;
  // What the levels may take between reads, when the rows that leave are kept in the last steps.
  int64_t SettledSteps() const { return CapacitySteps() - MostLeavingRows(); }
  int64_t UsedSteps() const;
  int64_t EndOf(const MassList& list) const;
  RowRoom Leaving() const;
  // An empty one at that step.
  MassList ListAt(int64_t step) const;

  bool Build(const Ring& ring, RingColumns columns, Workspace workspace);
  void AddDelta(const Ring& ring, RingColumns columns, Workspace workspace);
  // Merges the last levels while they are of like size or take more than `most_steps`. False if the workspace is too
  // small.
  bool Merge(int64_t most_steps, Workspace workspace);
  int64_t MergeSteps() const;
  void MergeLastTwo(Workspace workspace);
  bool IsPrecise(const PairSums& pairs) const;

  const Pages& memory_;
  std::vector<Level> levels_;  // In the order of their memory, the oldest first. Without any, nothing below holds.
  Ring ring_;                  // That the levels add up to.
  long double ordered_ = 0;
  Mass built_{};  // Of the base when it was built.
  Mass gross_{};
};

}  // namespace recmeter::cpu
