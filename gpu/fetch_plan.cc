#include "gpu/fetch_plan.h"

#include <algorithm>

namespace recmeter::gpu {
namespace {

// A further copy takes longer than this many bytes that nobody needs.
constexpr ptrdiff_t kWidestGap = 64 << 10;

// A copy's start keeps its place within this many bytes, and so every value its alignment.
constexpr size_t kLineBytes = 128;

uintptr_t Address(const std::byte* byte) { return reinterpret_cast<uintptr_t>(byte); }

const std::byte* EndOf(const FetchedColumn& column) { return column.values + column.rows * DtypeBytes(column.dtype); }

// In the order of a tile, and still pointing into the batch.
std::vector<FetchedColumn> ListColumns(const Plan& plan, const BatchPart& part) {
  std::vector<FetchedColumn> columns;
  uint32_t tile_offset = 0;
  const auto add = [&](const std::optional<ColumnView>& view, ColumnUse use) -> FetchedColumn& {
    FetchedColumn column = {.rows = part.rows, .place = part.place, .tile_offset = tile_offset, .use = use};
    if (view.has_value()) {
      column.values = view->bytes.data() + part.first_row * DtypeBytes(view->dtype);
      column.dtype = view->dtype;
    }
    tile_offset += use == ColumnUse::kKeys || use == ColumnUse::kReals ? kKeyTileBytes : kTileRows * sizeof(float);
    return columns.emplace_back(column);
  };
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const TaskColumnsView& task = part.batch.tasks[i];
    const bool is_wide = MayLoseDigits(plan.tasks[i], task.predictions);
    FetchedColumn& predictions = add(task.predictions, is_wide ? ColumnUse::kWidePredictions : ColumnUse::kFloats);
    predictions.is_probability = plan.tasks[i].kind == TaskKind::kProbability;
    predictions.task = static_cast<uint16_t>(i);
    add(task.labels, ColumnUse::kFloats);
    add(task.weights, ColumnUse::kFloats);
  }
  if (plan.NeedsKeys()) add(part.batch.grouping_keys, ColumnUse::kKeys);
  for (const InputPlan& input : plan.inputs) {
    add(*part.batch.Input(input.name), input.integer ? ColumnUse::kKeys : ColumnUse::kReals);
  }
  return columns;
}

}  // namespace

std::optional<Fetch> PlanFetch(const Plan& plan, const BatchPart& part, std::span<const std::byte> locked,
                               std::span<std::byte> landing) {
  const auto needs_host = [](const TaskPlan& task) { return task.Scores() > 0 || task.positive_label.has_value(); };
  if (locked.size() < kLeastCopyBytes || std::ranges::any_of(plan.tasks, needs_host)) return std::nullopt;
  if (!plan.crosses.empty()) return std::nullopt;  // The host derives them.
  const std::byte* locked_end = locked.data() + locked.size();

  Fetch fetch = {.columns = ListColumns(plan, part)};
  std::ranges::sort(fetch.columns, {}, [](const FetchedColumn& column) { return Address(column.values); });
  size_t needed_bytes = 0;
  auto column = std::ranges::find_if(fetch.columns, [](const FetchedColumn& one) { return one.values != nullptr; });
  while (column != fetch.columns.end()) {
    // One copy takes the columns that lie close together.
    const auto first = column;
    const std::byte* end = first->values;
    for (; column != fetch.columns.end() && column->values - end <= kWidestGap; ++column) {
      if (Address(column->values) % DtypeBytes(column->dtype) != 0) return std::nullopt;
      needed_bytes += EndOf(*column) - column->values;
      end = std::max(end, EndOf(*column));
    }
    if (first->values < locked.data() || end > locked_end) return std::nullopt;
    const size_t bytes = std::max<size_t>(end - first->values, kLeastCopyBytes);
    const std::byte* begin = std::min(first->values, locked_end - bytes);
    const size_t offset = fetch.landed_bytes + Address(begin) % kLineBytes;
    fetch.landed_bytes = DivideUp(offset + bytes, kLineBytes) * kLineBytes;
    if (fetch.landed_bytes > landing.size()) return std::nullopt;
    fetch.copies.push_back({{begin, bytes}, &landing[offset]});
    for (FetchedColumn& one : std::span(first, column)) one.values = &landing[offset + (one.values - begin)];
  }
  if (needed_bytes < fetch.copies.size() * kLeastCopyBytes) return std::nullopt;
  return fetch;
}

}  // namespace recmeter::gpu
