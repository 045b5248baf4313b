#pragma once

#include <memory>
#include <string>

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
  // It owns `file`, and maps the first `bytes`. A daemon that `logs` computes from a copy of each batch, so that what
  // it logs is what it computed.
  static absl::StatusOr<std::shared_ptr<MappedRing>> Open(int file, int64_t bytes, const RunSchema& schema, bool logs,
                                                          std::unique_ptr<Quota::Lease> lease);

  const ring::Ring& ring() const { return *ring_; }
  // Whether batches point into the ring.
  bool is_read_in_place() const { return is_read_in_place_; }

  // The record after `position`, which has landed. It moves `position` past it.
  absl::StatusOr<BatchPart> TakeBatch(ring::Position& position) const;

 private:
  MappedRing() = default;

  std::unique_ptr<Quota::Lease> lease_;
  std::unique_ptr<ring::Ring> ring_;
  ring::Schema schema_;
  bool is_read_in_place_ = false;
};

}  // namespace recmeter::server
