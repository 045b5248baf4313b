#include "client/core/outbox.h"

#include <algorithm>

namespace recmeter::client {
namespace {

constexpr int kMostListedBatches = 64;  // The daemon's limit.
constexpr int64_t kMostListBytes = 512 << 10;
// Of a list. A larger batch costs more to copy than its own message does.
constexpr int64_t kLargestListedShare = 8;
// More than the tags and lengths around a batch.
constexpr int64_t kListFramingBytes = 16;

}  // namespace

Outbox::Outbox(const v1::Joined& joined, Write write)
    : write_(std::move(write)),
      most_bytes_(joined.takes_batch_lists() ? std::min(joined.max_message_bytes(), kMostListBytes) : 0) {}

bool Outbox::Add(const v1::StreamBatchesRequest& request) {
  const int64_t bytes = static_cast<int64_t>(request.ByteSizeLong()) + kListFramingBytes;
  if (bytes > most_bytes_ / kLargestListedShare) return Flush() && write_(request);
  const bool is_full = bytes_ + bytes > most_bytes_ || list_.batch_list().batches_size() == kMostListedBatches;
  if (is_full && !Flush()) return false;
  *list_.mutable_batch_list()->add_batches() = request.batch();
  bytes_ += bytes;
  return true;
}

bool Outbox::Flush() {
  if (std::exchange(bytes_, 0) == 0) return true;
  const bool is_open = write_(list_);
  list_.mutable_batch_list()->Clear();
  return is_open;
}

}  // namespace recmeter::client
