#pragma once

// The tags of stored configurations and totals. None may ever change its meaning or its type.

#include "server/journal/records.h"
#include "server/storage/fields.h"

namespace recmeter::server {

void Describe(auto& f, TaskConfig& v) { InOrder(f, v.name, v.kind, v.metrics, v.classes, v.positive_label); }
void Describe(auto& f, Spread& v) { InOrder(f, v.parts, v.part, v.other_tasks); }
void Describe(auto& f, RunConfig& v) {
  InOrder(f, v.tasks, v.window_rows, v.grouping_keys, v.reject_invalid, v.segment_by, v.void_invalid,
          v.current_defaults, v.segment_columns, v.spread);
}

void Describe(auto& f, Sums& v) {
  for (int term = 0; term < kTermCount; ++term) f(static_cast<uint8_t>(term + 1), v.term[term]);
}
void Describe(auto& f, InvalidRows& v) { InOrder(f, v.weight, v.prediction, v.label); }
void Describe(auto& f, Census& v) {
  for (int standing = 0; standing < Census::kStandings; ++standing)
    f(static_cast<uint8_t>(standing + 1), v.rows[standing]);
}
void Describe(auto& f, PairSums& v) { InOrder(f, v.positive, v.negative, v.ordered); }
void Describe(auto& f, HistogramSums& v) { InOrder(f, v.pairs, v.uncertain); }
void Describe(auto& f, GroupSums& v) {
  InOrder(f, v.groups, v.valid_groups, v.valid_auc, v.valid_weight, v.valid_weighted_auc);
}
void Describe(auto& f, TaskTotals& v) {
  InOrder(f, v.window, v.lifetime, v.invalid_rows, v.window_pairs, v.lifetime_pairs, v.groups, v.window_census,
          v.lifetime_census);
}
void Describe(auto& f, Accumulated& v) { InOrder(f, v.window, v.lifetime); }
void Describe(auto& f, SeenQuery& v) { InOrder(f, v.key, v.digest); }
void Describe(auto& f, SeenQueries& v) { InOrder(f, v.are_scattered, v.doubt, v.sample); }
void Describe(auto& f, Totals& v) { InOrder(f, v.rows, v.window_rows, v.tasks, v.accumulated); }

template <typename T>
absl::StatusOr<T> DecodeFields(std::string_view bytes) {
  std::optional<T> value = FieldReader::Decode<T>(bytes);
  if (!value) return MalformedRecord("a field has the wrong length");
  return *std::move(value);
}

}  // namespace recmeter::server
