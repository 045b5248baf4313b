#include "metrics/kept/collector.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "metrics/census.h"
#include "metrics/cpu/convert_rows.h"
#include "metrics/metric.h"
#include "metrics/query_kinds.h"
#include "metrics/status_macros.h"

namespace recmeter::kept {
namespace {

constexpr int64_t kMostUnsampledRows = 1 << 20;
constexpr int64_t kMostUnsampledValues = 1 << 22;  // Rows times tasks.
// A sample is smaller than that, because each doubling of the rows costs as much as half of it.
constexpr int64_t kUnsampledPerSampled = 4;
// Rows are sampled in blocks, which fill a cache line of float32.
constexpr int64_t kSampleBlockRows = 16;

// Which of the two blocks of a pair stays when the sample is halved for that time. It follows no period of the rows.
int64_t Survivor(int level, int64_t pair) {
  return 2 * pair + static_cast<int64_t>(Scramble(static_cast<uint64_t>(pair) << 6 | static_cast<uint64_t>(level)) & 1);
}

BatchView SelectRows(BatchView batch, const std::vector<uint32_t>& rows, BatchCopies& copies) {
  const auto select = [&, before = static_cast<size_t>(batch.rows)](ColumnView& column) {
    const size_t width = column.bytes.size() / before;
    std::vector<std::byte>& copy = copies.emplace_back(rows.size() * width);
    for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&copy[i * width], &column.bytes[rows[i] * width], width);
    column.bytes = copy;
  };
  for (TaskColumnsView& task : batch.tasks) {
    select(task.predictions);
    select(task.labels);
    if (task.weights) select(*task.weights);
  }
  if (batch.grouping_keys) select(*batch.grouping_keys);
  for (NamedColumnView& input : batch.inputs) select(input.column);
  batch.example_ids.reset();
  batch.rows = std::ssize(rows);
  return batch;
}

}  // namespace

Collector::Collector(const Plan& plan, bool has_ids) : plan_(plan), has_ids_(has_ids) {
  const auto add = [&](Role role, uint32_t index) { columns_[{role, index}] = std::make_shared<cpu::Pages>(); };
  for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
    // The other kinds serve only to tell padding and conflicts.
    if (!has_ids && (kRanked & KindBit(plan.tasks[task].kind)) == 0) continue;
    tasks_.push_back(task);
    add(Role::kRankKeys, task);
    add(Role::kOutcomes, task);
  }
  if (plan.NeedsKeys() && !tasks_.empty()) add(Role::kGroupingKeys, 0);
  if (!has_ids) return;
  add(Role::kIds, 0);
  for (uint32_t column = 0; column < plan.slice_columns.size(); ++column) add(Role::kSliceValues, column);
}

int64_t Collector::MostUnsampledRows(const Plan& plan) {
  return std::min(kMostUnsampledRows, kMostUnsampledValues / std::ssize(plan.tasks));
}

absl::Status Collector::Reserve(std::span<const BatchView> parts) {
  const int64_t more_rows = RowsOf(parts);
  const bool is_sample = !has_ids_ && LevelFor(offered_rows_ + more_rows) > 0;
  const int64_t most = has_ids_ ? kMaxWindowRows : MostUnsampledRows(plan_);
  const int64_t needed = std::min(rows_ + more_rows, most);
  const int64_t capacity = needed <= capacity_ ? capacity_ : std::clamp(capacity_ + capacity_ / 4, needed, most);

  auto columns = columns_;
  for (const uint32_t task : tasks_) {
    const auto is_wide = [&](const BatchView& part) {
      return LosesDigits(plan_.tasks[task], part.tasks[task].predictions, 0, part.rows);
    };
    if (is_sample || columns.contains({Role::kWideKeys, task}) || std::ranges::none_of(parts, is_wide)) continue;
    columns[{Role::kWideKeys, task}] = std::make_shared<cpu::Pages>();
  }
  std::vector<cpu::Need> needs;
  for (const auto& [name, pages] : columns) needs.push_back({pages.get(), capacity * ValueBytes(name.role)});
  RECMETER_RETURN_IF_ERROR(cpu::GrowAll(needs));
  columns_ = std::move(columns);
  capacity_ = capacity;
  return has_ids_ ? index_.Reserve(needed) : absl::OkStatus();
}

BatchView Collector::Add(const BatchView& part, BatchCopies& copies) {
  if (has_ids_) return AddDistinct(part, copies);
  AddToSample(part);
  return part;
}

Table Collector::Finish() && {
  Table table{.rows = rows_};
  for (auto& [name, pages] : columns_) {
    pages->ShrinkTo(rows_ * ValueBytes(name.role));
    table.columns[name] = std::move(pages);
  }
  return table;
}

void Collector::Copy(const BatchView& part, int64_t first, int64_t count, int64_t to) {
  RowBuffer buffer;
  const RowColumns read = buffer.Columns();
  for (const auto& [name, pages] : columns_) {
    for (int64_t done = 0; done < count; done += kRowsAtOnce) {
      const int64_t some = std::min(kRowsAtOnce, count - done);
      const auto words = [&, all = pages->As<uint64_t>()] { return all + to + done; };
      switch (name.role) {
        case Role::kIds:
          if (part.example_ids) ReadKeys(*part.example_ids, first + done, some, words());
          break;
        case Role::kGroupingKeys:
          if (part.grouping_keys) ReadKeys(*part.grouping_keys, first + done, some, words());
          break;
        case Role::kSliceValues:
          ReadShared(plan_, plan_.slice_columns[name.index], part, first + done, some, words());
          break;
        case Role::kRankKeys:
          ReadRows(plan_.tasks[name.index], part.tasks[name.index], first + done, some, read);
          cpu::ConvertRows(
              KindOfRows(plan_.tasks[name.index].kind), read, some,
              {pages->As<uint32_t>() + to + done, Values<Outcome>(Role::kOutcomes, name.index) + to + done});
          break;
        case Role::kOutcomes:
          break;
        case Role::kWideKeys:
          ReadWideKeys(part.tasks[name.index].predictions, first + done, some, words());
          break;
      }
    }
  }
}

void Collector::MoveRows(int64_t from, int64_t count, int64_t to) {
  for (const auto& [name, pages] : columns_) {
    const int64_t width = ValueBytes(name.role);
    std::memmove(pages->As<std::byte>() + to * width, pages->As<std::byte>() + from * width, count * width);
  }
}

BatchView Collector::AddDistinct(const BatchView& part, BatchCopies& copies) {
  constexpr uint32_t kLookAhead = 16;
  const int64_t base = rows_;
  Copy(part, 0, part.rows, base);
  const uint64_t* const ids = Values<uint64_t>(Role::kIds);
  std::vector<uint32_t> counted;
  counted.reserve(part.rows);
  for (uint32_t i = 0; i < part.rows; ++i) {
    const int64_t row = base + i;
    if (i + kLookAhead < part.rows) index_.Prefetch(ids[row + kLookAhead]);
    const int64_t first = index_.FindOrAdd(ids[row], static_cast<uint32_t>(rows_), ids);
    if (first == rows_) {
      ++rows_;
    } else if (!IsPadding(first) || IsPadding(row)) {
      ++repeated_rows_;
      conflicting_rows_ += LabelsDiffer(first, row) ? 1 : 0;
      continue;
    }
    if (first != row) MoveRows(row, 1, first);
    counted.push_back(i);
  }
  return std::ssize(counted) == part.rows ? part : SelectRows(part, counted, copies);
}

bool Collector::IsPadding(int64_t row) const {
  return std::ranges::all_of(tasks_, [&](uint32_t task) {
    const Outcome outcome = Values<Outcome>(Role::kOutcomes, task)[row];
    return outcome.weight == 0.0F && outcome.label == IgnoredOutcome(Standing::kAbsent).label;
  });
}

bool Collector::LabelsDiffer(int64_t row, int64_t other) const {
  return std::ranges::any_of(tasks_, [&](uint32_t task) {
    const Outcome* const outcomes = Values<Outcome>(Role::kOutcomes, task);
    return outcomes[row].weight > 0.0F && outcomes[other].weight > 0.0F && outcomes[row].label != outcomes[other].label;
  });
}

int Collector::LevelFor(int64_t rows) const {
  const int64_t most = MostUnsampledRows(plan_);
  int level = 0;
  while (rows > most && rows >> level > most / kUnsampledPerSampled) ++level;
  return level;
}

// At level L the sample has one of each 2^L consecutive blocks.
void Collector::AddToSample(const BatchView& part) {
  const int64_t begin = std::exchange(offered_rows_, offered_rows_ + part.rows);
  while (level_ < LevelFor(offered_rows_)) HalveSample();
  if (level_ == 0) {
    Copy(part, 0, part.rows, std::exchange(rows_, offered_rows_));
    return;
  }
  const int64_t stratum_rows = kSampleBlockRows << level_;
  for (int64_t stratum = begin / stratum_rows; stratum * stratum_rows < offered_rows_; ++stratum) {
    int64_t block = stratum;
    for (int level = level_; level > 0; --level) block = Survivor(level, block);
    const int64_t first = std::max(block * kSampleBlockRows, begin);
    const int64_t count = std::min((block + 1) * kSampleBlockRows, offered_rows_) - first;
    if (count > 0) Copy(part, first - begin, count, std::exchange(rows_, rows_ + count));
  }
}

void Collector::HalveSample() {
  // A sample is only drawn, so the order of its float32 predictions will do.
  std::erase_if(columns_, [](const auto& column) {
    return column.first.role == Role::kWideKeys || column.first.role == Role::kGroupingKeys;
  });
  ++level_;
  const int64_t before = std::exchange(rows_, 0);
  for (int64_t pair = 0; Survivor(level_, pair) * kSampleBlockRows < before; ++pair) {
    const int64_t first = Survivor(level_, pair) * kSampleBlockRows;
    const int64_t count = std::min(kSampleBlockRows, before - first);
    MoveRows(first, count, std::exchange(rows_, rows_ + count));
  }
}

}  // namespace recmeter::kept
