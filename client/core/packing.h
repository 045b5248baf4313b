#pragma once

// From a caller's views to the messages of the wire.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "recmeter/batch.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

struct BatchSize {
  int64_t rows = 0;
  int64_t row_bytes = 0;  // Over all the columns.
};

// Checks that `batch` has the run's tasks and that its columns agree.
absl::StatusOr<BatchSize> MeasureBatch(const Batch& batch, const v1::RunConfig& config);

struct RowRange {
  int64_t first = 0;
  int64_t rows = 0;
};

// How many rows of a measured batch to put in one message. `header` holds the fields that every part repeats.
absl::StatusOr<int64_t> RowsPerMessage(const Batch& batch, BatchSize size, const v1::Batch& header,
                                       int64_t max_message_bytes);

// Copies rows of a measured batch into the messages of one batch of the wire. There is always at least one, and the
// first has the segment names.
std::vector<v1::StreamBatchesRequest> Pack(const Batch& batch, RowRange range, const v1::Batch& header,
                                           int64_t rows_per_message);

}  // namespace recmeter::client
