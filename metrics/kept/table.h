#pragma once

// The rows of an evaluation as the host keeps them once it is sealed, whichever engine has computed its values.

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "metrics/cpu/pages.h"

namespace recmeter::kept {

// Stored by number. The last three are a task's, as in CountedRows and as Refine takes them.
enum class Role : uint8_t { kIds, kGroupingKeys, kSliceValues, kRankKeys, kOutcomes, kWideKeys };

inline constexpr int64_t ValueBytes(Role role) { return role == Role::kRankKeys ? 4 : 8; }

struct ColumnName {
  Role role = Role::kIds;
  uint32_t index = 0;  // Of the task or the slice column.

  auto operator<=>(const ColumnName&) const = default;
};

using Column = std::shared_ptr<const cpu::Pages>;

// In memory. No id comes twice.
struct Table {
  int64_t rows = 0;
  std::map<ColumnName, Column> columns;

  int64_t Bytes() const {
    int64_t bytes = 0;
    for (const auto& [name, column] : columns) bytes += rows * ValueBytes(name.role);
    return bytes;
  }
};

// A table that may lie elsewhere.
struct TableReader {
  int64_t rows = 0;
  // Null for a column that the table lacks.
  std::function<absl::StatusOr<Column>(ColumnName)> load;
};

}  // namespace recmeter::kept
