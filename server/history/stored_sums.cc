#include "server/history/stored_sums.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "server/storage/fields.h"

namespace recmeter::server {
namespace {

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(CellSums) == 96 && sizeof(Census) == 48 && sizeof(InvalidRows) == 24,
              "they are stored as they are");

template <typename T>
void PutRaw(const T& value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <typename T>
bool TakeRaw(std::string_view& bytes, T& value) {
  if (bytes.size() < sizeof(value)) return false;
  std::memcpy(&value, bytes.data(), sizeof(value));
  bytes.remove_prefix(sizeof(value));
  return true;
}

// The counts are left out if no row was invalid.
void PutRowSums(const RowSums& sums, std::string& out) {
  const InvalidRows& invalid = sums.invalid_rows;
  const bool has_invalid = invalid.weight > 0 || invalid.prediction > 0 || invalid.label > 0;
  PutRaw(sums.cell, out);
  PutRaw(static_cast<uint8_t>(has_invalid), out);
  if (!has_invalid) return;
  PutRaw(sums.census, out);
  PutRaw(invalid, out);
}

bool TakeRowSums(std::string_view& bytes, RowSums& sums) {
  uint8_t has_invalid = 0;
  if (!TakeRaw(bytes, sums.cell) || !TakeRaw(bytes, has_invalid)) return false;
  if (has_invalid != 0) return TakeRaw(bytes, sums.census) && TakeRaw(bytes, sums.invalid_rows);
  if (!(sums.cell.rows >= 0 && sums.cell.rows < 0x1p63)) return false;
  sums.census.Add(Standing::kCounts, static_cast<int64_t>(sums.cell.rows));
  return true;
}

// An interval's tasks, or a spike's steps and those before.
struct PackedSums {
  struct One {
    std::string all;
    std::optional<int64_t> worst_step;
    double worst_ne = 0;
  };

  std::vector<int64_t> steps;  // The first and the last of each range.
  int64_t rows = 0;
  std::vector<One> list;
  bool ongoing = false;
};

struct PackedParts {
  std::vector<std::string> list;
};

void Describe(auto& field, PackedSums::One& one) { InOrder(field, one.all, one.worst_step, one.worst_ne); }
void Describe(auto& field, PackedSums& sums) { InOrder(field, sums.steps, sums.rows, sums.list, sums.ongoing); }
void Describe(auto& field, PackedParts& parts) { InOrder(field, parts.list); }

void Pack(const Breakdown& breakdown, PackedSums& sums, PackedParts& parts) {
  PutRowSums(breakdown.all, sums.list.emplace_back().all);
  std::string& bytes = parts.list.emplace_back();
  for (const auto& [part, own] : breakdown.parts) {
    PutRaw(part.column, bytes);
    PutRaw(part.ranks, bytes);
    PutRaw(part.value, bytes);
    PutRowSums(own, bytes);
  }
}

std::optional<std::vector<Breakdown>> Unpack(const PackedSums& sums, std::string_view stored_parts) {
  const std::optional<PackedParts> parts = FieldReader::Decode<PackedParts>(stored_parts);
  if (!parts || parts->list.size() > sums.list.size()) return std::nullopt;
  std::vector<Breakdown> breakdowns(sums.list.size());
  for (size_t i = 0; i < sums.list.size(); ++i) {
    std::string_view bytes = sums.list[i].all;
    if (!TakeRowSums(bytes, breakdowns[i].all)) return std::nullopt;
    for (bytes = i < parts->list.size() ? parts->list[i] : std::string_view(); !bytes.empty();) {
      auto& [part, own] = breakdowns[i].parts.emplace_back();
      if (!TakeRaw(bytes, part.column) || !TakeRaw(bytes, part.ranks) || !TakeRaw(bytes, part.value) ||
          !TakeRowSums(bytes, own)) {
        return std::nullopt;
      }
    }
  }
  return breakdowns;
}

absl::Status DamagedSums() { return absl::DataLossError("the history database holds damaged sums"); }

}  // namespace

StoredSums EncodeSums(const Interval& interval) {
  PackedSums sums{.rows = interval.rows};
  PackedParts parts;
  if (interval.steps) sums.steps = {interval.steps->first, interval.steps->last};
  for (const TaskInterval& task : interval.tasks) {
    Pack(task.sums, sums, parts);
    if (!task.worst) continue;
    sums.list.back().worst_step = task.worst->step;
    sums.list.back().worst_ne = task.worst->ne;
  }
  return {FieldWriter::Encode(sums), FieldWriter::Encode(parts)};
}

StoredSums EncodeSums(const Spike& spike) {
  PackedSums sums{.steps = {spike.steps.first, spike.steps.last, spike.steps_before.first, spike.steps_before.last},
                  .ongoing = spike.ongoing};
  PackedParts parts;
  Pack(spike.during, sums, parts);
  Pack(spike.before, sums, parts);
  return {FieldWriter::Encode(sums), FieldWriter::Encode(parts)};
}

absl::StatusOr<Interval> DecodeInterval(const StoredSums& stored) {
  const std::optional<PackedSums> sums = FieldReader::Decode<PackedSums>(stored.sums);
  if (!sums) return DamagedSums();
  std::optional<std::vector<Breakdown>> breakdowns = Unpack(*sums, stored.parts);
  if (!breakdowns) return DamagedSums();
  Interval interval{.rows = sums->rows};
  if (sums->steps.size() == 2) interval.steps = {sums->steps[0], sums->steps[1]};
  for (size_t task = 0; task < sums->list.size(); ++task) {
    const PackedSums::One& one = sums->list[task];
    interval.tasks.push_back({.sums = std::move((*breakdowns)[task])});
    if (one.worst_step) interval.tasks.back().worst = {*one.worst_step, one.worst_ne};
  }
  return interval;
}

absl::StatusOr<Spike> DecodeSpike(const StoredSums& stored) {
  const std::optional<PackedSums> sums = FieldReader::Decode<PackedSums>(stored.sums);
  if (!sums || sums->steps.size() != 4 || sums->list.size() != 2) return DamagedSums();
  std::optional<std::vector<Breakdown>> breakdowns = Unpack(*sums, stored.parts);
  if (!breakdowns) return DamagedSums();
  return Spike{.steps = {sums->steps[0], sums->steps[1]},
               .during = std::move((*breakdowns)[0]),
               .steps_before = {sums->steps[2], sums->steps[3]},
               .before = std::move((*breakdowns)[1]),
               .ongoing = sums->ongoing};
}

}  // namespace recmeter::server
