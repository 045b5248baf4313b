#pragma once

// From a caller's views to the records of a ring.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/ring/record.h"
#include "recmeter/batch.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

// `inputs` are in the order of their names.
ring::Schema SchemaOf(const v1::RunConfig& config, std::vector<std::string> inputs);
ring::Schema SchemaOf(const v1::RunInfo& run);

// For a batch that may not be cut. `most_rows` is 0 for one that may.
absl::Status CheckWholeBatch(int64_t rows, int64_t most_rows);

// A batch that has the run's tasks and inputs, and whose columns agree. It points into that batch.
class CheckedBatch {
 public:
  static absl::StatusOr<CheckedBatch> Create(const Batch& batch, const v1::RunConfig& config,
                                             const ring::Schema& schema);

  int64_t rows() const { return rows_; }
  std::vector<ring::Dtype> dtypes() const;

  // As many as the form has.
  void CopyRows(int64_t first, const ring::Form& form, std::byte* record) const;

 private:
  int64_t rows_ = 0;
  std::vector<const ColumnView*> columns_;  // In the schema's order. Null for one that is absent.
};

}  // namespace recmeter::client
