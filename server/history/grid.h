#pragma once

// Where a run's points lie.

#include <algorithm>
#include <cstdint>
#include <optional>

namespace recmeter::server {

// Spacings go 1, 5, 10, 50, 100 and so on, from level 0. Each divides the next, so the points of a long run lie at
// steps at which a short run has points too.
inline constexpr int kTopLevel = 37;

constexpr int64_t SpacingOf(int level) {
  int64_t spacing = level % 2 == 0 ? 1 : 5;
  for (int i = 0; i < level / 2; ++i) spacing *= 10;
  return spacing;
}

// How far a run has come: a step or, without steps, a count of rows.
struct Position {
  static Position Of(std::optional<int64_t> step, int64_t rows) { return {step.has_value(), step.value_or(rows)}; }

  // The positions after one multiple of the spacing, up to the next, have the same.
  int64_t CellAt(int level) const {
    const int64_t spacing = SpacingOf(level);
    return value / spacing + (value % spacing > 0 ? 1 : 0);
  }

  bool is_step = false;
  int64_t value = 0;
};

// A run has at most one point in each cell, as long as its steps do not start again.
struct Grid {
  int LevelFor(const Position& position) const { return position.is_step ? step_level : row_level; }
  int64_t CellOf(const Position& position) const { return position.CellAt(LevelFor(position)); }
  bool Joins(const Position& a, const Position& b) const { return a.is_step == b.is_step && CellOf(a) == CellOf(b); }

  Grid WiderOf(const Grid& other) const {
    return {std::max(step_level, other.step_level), std::max(row_level, other.row_level)};
  }

  // Widens the cells of steps or of rows. False if they are as wide as they get.
  bool Widen(bool steps) {
    int& level = steps ? step_level : row_level;
    if (level == kTopLevel) return false;
    ++level;
    return true;
  }

  int step_level = 0;
  int row_level = 0;
};

}  // namespace recmeter::server
