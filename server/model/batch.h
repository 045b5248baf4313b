#pragma once

// Batches on their way from a stream to an engine.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "metrics/batch.h"
#include "metrics/cpu/budget.h"
#include "server/base/counting.h"
#include "server/base/limits.h"
#include "server/model/slice_names.h"

namespace recmeter::server {

struct EvaluationTarget {
  std::string name;
  uint64_t ordinal = 0;

  auto operator<=>(const EvaluationTarget&) const = default;
};

// One message of a batch.
struct BatchPart {
  uint64_t sequence = 0;
  std::optional<int64_t> step;
  bool continued = false;
  std::optional<EvaluationTarget> evaluation;
  BatchView view;
  std::vector<SliceName> slice_names;
  // Keeps what `view` points at alive, so that the columns stay where they were received.
  std::shared_ptr<const void> storage;
  int64_t storage_bytes = 0;
  bool is_in_place = false;  // In memory that is the writer's.
  // Why the message could not be made into a view. It refuses the batch.
  absl::Status defect;

  std::optional<int64_t> step_updates;
  bool is_from_ring = false;  // So its writer is on this host, and may well be training on the same GPU.
};

// BatchView::source for the batches of a rank, or of a writer that is none.
inline uint32_t SourceOf(std::optional<uint32_t> rank) { return rank ? *rank + 1 : 0; }

// The parts that have rows, each saying whether another follows.
std::vector<BatchView> PartsWithRows(const std::vector<BatchView>& parts);

// Every part with rows has example ids if they are `expected`, and otherwise none has.
absl::Status CheckIds(const std::vector<BatchView>& parts, bool expected);

// These two refuse a batch that passes a limit. `lease` is of the quota of split batches.
absl::Status CheckBatchBytes(int64_t column_bytes, const Limits& limits);
absl::Status HoldLargeBatch(Quota::Lease& lease, int64_t more_bytes, const Limits& limits);

// The parts of one batch, gathered by one thread and then handed to another.
class Batch {
 public:
  // Both outlive the batch. It draws on `split_bytes` if it has several parts.
  Batch(uint64_t sequence, const Limits& limits, Quota& split_bytes)
      : sequence_(sequence), limits_(limits), lease_(split_bytes) {}

  // Charges the host's budget for the part that is to be added next. A first part has been received and may overdraw
  // the budget, so that every stream can go on. After an error the batch must be dropped, and can be sent again.
  absl::Status ChargeFor(const BatchPart& part);

  // A part that is defective or passes a limit makes the batch defective. It then holds no columns.
  void Add(BatchPart part);

  uint64_t sequence() const { return sequence_; }
  std::optional<int64_t> step() const { return step_; }
  std::optional<int64_t> step_updates() const { return step_updates_; }
  const std::optional<EvaluationTarget>& evaluation() const { return evaluation_; }
  const std::vector<BatchView>& parts() const { return parts_; }
  const std::vector<SliceName>& slice_names() const { return slice_names_; }
  bool is_from_ring() const { return is_from_ring_; }
  const absl::Status& defect() const { return defect_; }
  // As the writer states it.
  int64_t rows() const { return rows_; }
  int64_t storage_bytes() const { return storage_bytes_; }

  // Whether the first part with rows has grouping keys.
  bool HasKeys() const;

 private:
  absl::Status Admit(const BatchPart& part);

  const uint64_t sequence_;
  const Limits& limits_;
  Quota::Lease lease_;
  cpu::Charge charge_;
  bool begun_ = false;
  bool is_from_ring_ = false;
  std::optional<int64_t> step_;
  std::optional<int64_t> step_updates_;
  std::optional<EvaluationTarget> evaluation_;
  std::vector<BatchView> parts_;
  std::vector<SliceName> slice_names_;
  std::vector<std::shared_ptr<const void>> storage_;
  absl::Status defect_;
  int64_t rows_ = 0;
  int64_t column_bytes_ = 0;
  int64_t storage_bytes_ = 0;
};

}  // namespace recmeter::server
