#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <stdexcept>

#include "metrics/batch.h"
#include "metrics/carver.h"

namespace recmeter::test {

// Copies a batch's columns to the start of `room`, side by side as a trainer's ring has them, and takes them off it.
// `room` is aligned for every dtype.
inline BatchView PackBatch(BatchView batch, std::span<std::byte>& room) {
  const auto pack = [&](ColumnView& column) {
    const size_t bytes = DivideUp(column.bytes.size(), sizeof(double)) * sizeof(double);
    if (bytes > room.size()) throw std::length_error("no room for the batch");
    std::ranges::copy(column.bytes, room.begin());
    column.bytes = room.first(column.bytes.size());
    room = room.subspan(bytes);
  };
  for (TaskColumnsView& task : batch.tasks) {
    pack(task.predictions);
    pack(task.labels);
    if (task.weights.has_value()) pack(*task.weights);
  }
  if (batch.grouping_keys.has_value()) pack(*batch.grouping_keys);
  for (NamedColumnView& input : batch.inputs) pack(input.column);
  return batch;
}

}  // namespace recmeter::test
