#pragma once

#include "absl/functional/function_ref.h"
#include "proto/ring/ring.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

// Turns a ring's records into the messages of one stream.
class RecordParts {
 public:
  // The ring and the schema outlive it.
  RecordParts(const ring::Ring& ring, const ring::Schema& schema, const v1::Joined& joined);

  // There is always at least one part. Stops at the first that `write` returns false for, and returns that.
  bool ForEach(const ring::Record& record, absl::FunctionRef<bool(const v1::StreamBatchesRequest&)> write);

 private:
  const ring::Ring& ring_;
  const ring::Schema& schema_;
  const bool has_steps_;
  int64_t room_bytes_;
  v1::StreamBatchesRequest request_;  // Its columns keep their memory from one part to the next.
};

}  // namespace recmeter::client
