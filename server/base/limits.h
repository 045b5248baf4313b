#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "metrics/plan.h"
#include "server/base/clock.h"

namespace recmeter::server {

// Limits::world_size can be raised to this. No stored job is larger, so a damaged log cannot ask for more memory.
inline constexpr int64_t kMostRanks = 1 << 20;

// Every bound on what clients can make the daemon hold.
struct Limits {
  // Past one of these, a request is refused.
  int64_t message_bytes = int64_t{64} << 20;
  int64_t batch_bytes = int64_t{1} << 30;
  int64_t split_batch_bytes = int64_t{16} << 30;  // All batches of several parts that are held at once.
  int64_t evaluation_rows = kMaxWindowRows;
  int64_t open_evaluations = 64;  // Per run.
  int64_t world_size = 16'384;
  int64_t name_bytes = 1'024;
  int64_t runs = 1'024;
  int64_t streams = 65'536;
  int64_t waiting_calls = 32'768;  // Per queue.
  int64_t tasks = kMaxTasks;       // Per run. This and the next can only be lowered.
  int64_t window_rows = kMaxWindowRows;
  // For these three, 0 means all that there is.
  int64_t host_memory_bytes = 0;    // Rows, scratch and the batches that wait.
  int64_t device_memory_bytes = 0;  // Rows and scratch on each GPU.
  int64_t disk_bytes = 0;           // The logs and kept rows of all runs.

  int64_t ring_bytes = int64_t{16} << 30;  // Past it, a writer on this host sends its batches on the stream.

  // Past one of these, the oldest is forgotten.
  int64_t sealed_evaluations = 1'024;      // Per run.
  int64_t kept_evaluations = 3;            // Those of a run and name whose rows stay.
  int64_t kept_bytes = int64_t{16} << 30;  // The rows of all runs' sealed evaluations.
  int64_t writers = 32'768;                // Per run.
  int64_t remembered_refusals = 256;       // Per writer.
  Duration evaluation_idle = std::chrono::hours(1);

  // Past one of these, a stream's next read is delayed.
  int64_t stream_queue_bytes = int64_t{4} << 20;  // A deeper queue is slower: its batches leave the caches.
  int64_t stream_queue_messages = 256;
  int64_t unsent_refusals = 1'024;

  // Past it, a batch stops waiting for the ranks whose batches would come first. With zero, none waits.
  Duration rank_wait = std::chrono::seconds(5);
};

// `found` says what was asked for, and `limit` is the name of a field above. The message gives it as its flag.
inline absl::Status LimitError(std::string_view found, std::string_view limit, int64_t value) {
  return absl::ResourceExhaustedError(absl::StrCat(std::string(found), "; the daemon's limit --max-",
                                                   absl::StrReplaceAll(std::string(limit), {{"_", "-"}}), " is ",
                                                   value));
}

}  // namespace recmeter::server
