#include "server/model/slice_names.h"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/names.h"
#include "server/model/run_schema.h"

namespace recmeter::server {

SliceNames::Learned SliceNames::Learn(const RunSchema& schema, const Limits& limits, std::vector<SliceName> offered,
                                      std::span<const BatchView> parts) {
  if (schema.slice_columns().empty()) return {};
  const std::string& only_input = schema.config().segment_by;
  Learned learned;
  std::erase_if(offered, [&](const SliceName& slice) {
    if (slice.name.empty()) return true;
    absl::Status status = CheckName("a segment's name", slice.name, limits);
    if (status.ok() && !schema.IsSlicedBy(slice.input.empty() ? only_input : slice.input)) {
      status = absl::InvalidArgumentError(absl::StrCat("the segment's name ", Quote(slice.name), " is for the input ",
                                                       Quote(slice.input), ", which the run is not sliced by"));
    }
    learned.fault.Update(status);
    return !status.ok();
  });
  for (SliceName& slice : offered) {
    if (slice.input == only_input) slice.input.clear();
  }
  for (size_t column = 0; column < schema.slice_columns().size(); ++column) {
    if (schema.slice_columns()[column].inputs.size() > 1) ListNewCrosses(schema, column, parts, offered);
  }
  learned.names = Add(offered);
  return learned;
}

void SliceNames::ListNewCrosses(const RunSchema& schema, size_t column, std::span<const BatchView> parts,
                                std::vector<SliceName>& found) const {
  const SliceColumn& cross = schema.slice_columns()[column];
  const Table& known = TableOf(cross.name);
  std::unordered_set<uint64_t> fresh;
  constexpr int64_t kChunkRows = 1024;
  std::array<uint64_t, kChunkRows> values;
  // Values that this call has met, by their last bits, so that most rows need no search. No place starts with its own.
  std::array<uint64_t, kMaxSliceNames> met{1};
  for (const BatchView& part : parts) {
    for (int64_t first = 0; first < part.rows && known.size() + fresh.size() < kMaxSliceNames; first += kChunkRows) {
      const int64_t count = std::min(kChunkRows, part.rows - first);
      ReadShared(schema.plan(), schema.plan().slice_columns[column], part, first, count, values.data());
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t value = values[i];
        if (std::exchange(met[value % met.size()], value) == value) continue;
        if (known.contains(static_cast<int64_t>(value)) || !fresh.insert(value).second) continue;
        SliceName& slice = found.emplace_back(SliceName{.value = static_cast<int64_t>(value), .input = cross.name});
        for (const std::string& input : cross.inputs) {
          uint64_t own = 0;
          ReadKeys(*part.Input(input), first + i, 1, &own);
          slice.parts.push_back(static_cast<int64_t>(own));
        }
      }
    }
  }
}

std::vector<SliceName> SliceNames::Add(const std::vector<SliceName>& offered) {
  std::vector<SliceName> taken;
  std::map<std::string, std::shared_ptr<Table>> grown;
  for (const SliceName& slice : offered) {
    const Table& table = TableOf(slice.input);
    if (table.size() >= kMaxSliceNames || table.contains(slice.value)) continue;
    std::shared_ptr<Table>& own = grown[slice.input];
    if (!own) {
      const auto tables = std::make_shared<Tables>(*tables_);
      (*tables)[slice.input] = own = std::make_shared<Table>(table);
      tables_ = tables;
    }
    own->emplace(slice.value, slice);
    taken.push_back(slice);
  }
  return taken;
}

std::string SliceNames::Of(const RunSchema& schema, size_t column, int64_t value) const {
  const auto name_of = [&](const std::string& input, int64_t own) {
    const Table& table = TableOf(input);
    const auto found = table.find(own);
    return found == table.end() ? std::string() : found->second.name;
  };
  if (!schema.config().segment_by.empty()) return name_of("", value);
  const auto equation = [&](const std::string& input, int64_t own) {
    const std::string name = name_of(input, own);
    return absl::StrCat(input, "=", name.empty() ? absl::StrCat(own) : name);
  };
  const SliceColumn& sliced = schema.slice_columns()[column];
  const Table& table = TableOf(sliced.name);
  const auto cross = table.find(value);
  if (cross == table.end() || cross->second.parts.size() != sliced.inputs.size()) return equation(sliced.name, value);
  std::string name;
  for (size_t i = 0; i < sliced.inputs.size(); ++i) {
    absl::StrAppend(&name, i == 0 ? "" : "*", equation(sliced.inputs[i], cross->second.parts[i]));
  }
  return name;
}

std::vector<SliceName> SliceNames::All() const {
  std::vector<SliceName> all;
  for (const auto& [input, table] : *tables_) {
    for (const auto& [value, slice] : *table) all.push_back(slice);
  }
  return all;
}

const SliceNames::Table& SliceNames::TableOf(const std::string& input) const {
  static const auto* const kNone = new Table;
  const auto found = tables_->find(input);
  return found == tables_->end() ? *kNone : *found->second;
}

}  // namespace recmeter::server
