#pragma once

#include <functional>
#include <utility>

#include "recmeter/v1/service.pb.h"

namespace recmeter::client {

// Writes one stream's batches in their order, and small ones that follow each other in one message.
class Outbox {
 public:
  using Write = std::function<bool(const v1::StreamBatchesRequest&)>;

  Outbox(const v1::Joined& joined, Write write);

  // These two are false once `write` has been. A batch may wait here until Flush.
  bool Add(const v1::StreamBatchesRequest& request);
  bool Flush();

 private:
  const Write write_;
  const int64_t most_bytes_;
  v1::StreamBatchesRequest list_;
  int64_t bytes_ = 0;
};

}  // namespace recmeter::client
