#pragma once

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "proto/ring/ring.h"
#include "server/base/counting.h"
#include "server/model/batch.h"
#include "server/model/run_schema.h"

namespace recmeter::server {

// A writer's ring, read as batches. The writer may change any byte of it at any time, which can spoil only the values
// of its own rows. Each batch keeps the mapping alive.
class MappedRing : public std::enable_shared_from_this<MappedRing> {
 public:
  struct Terms {
    int64_t bytes = 0;  // How many to map.
    // A daemon that logs computes from a copy of each batch, so that what it logs is what it computed.
    bool logs = false;
    const Limits& limits;
    Quota& split_batch_bytes;  // A copy that is larger than a message draws on it.
    std::unique_ptr<Quota::Lease> lease;
  };

  // It owns `file`.
  static absl::StatusOr<std::shared_ptr<MappedRing>> Open(int file, const RunSchema& schema, Terms terms);

  const ring::Ring& ring() const { return *ring_; }
  // Whether batches point into the ring.
  bool is_read_in_place() const { return is_read_in_place_; }

  // The record after `position`, which has landed. It moves `position` past it.
  absl::StatusOr<BatchPart> TakeBatch(ring::Position& position) const;

 private:
  explicit MappedRing(Terms terms) : terms_(std::move(terms)) {}

  // Points `start` at the columns that `part` is to use.
  absl::Status Store(const ring::Form& form, const std::byte*& start, BatchPart& part) const;

  const Terms terms_;
  std::unique_ptr<ring::Ring> ring_;
  ring::Schema schema_;
  bool is_read_in_place_ = false;
};

}  // namespace recmeter::server
