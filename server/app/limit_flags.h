#pragma once

// The flag of each limit: --max- and the field's name.

#include <array>
#include <cstdint>
#include <limits>

#include "server/base/limits.h"

namespace recmeter::server {

// Leaves room to add to a limit.
inline constexpr int64_t kLargestFlag = int64_t{1} << 60;

struct LimitFlag {
  const char* name;
  int64_t Limits::* field;
  const char* help;
  int64_t least = 1;
  int64_t most = kLargestFlag;
};

inline constexpr auto kLimitFlags = std::to_array<LimitFlag>({
    {"--max-message-bytes", &Limits::message_bytes, "One message", 1024, std::numeric_limits<int>::max()},
    {"--max-batch-bytes", &Limits::batch_bytes, "The columns in all parts of a batch"},
    {"--max-split-batch-bytes", &Limits::split_batch_bytes, "All batches of several parts that are held at once"},
    {"--max-tasks", &Limits::tasks, "Per run", 1, kMaxTasks},
    {"--max-window-rows", &Limits::window_rows, "Per run", 1, kMaxWindowRows},
    {"--max-evaluation-rows", &Limits::evaluation_rows, "Per evaluation", 1, kMaxWindowRows},
    {"--max-open-evaluations", &Limits::open_evaluations, "Per run"},
    {"--max-world-size", &Limits::world_size, "The ranks of an attempt", 1, kMostRanks},
    {"--max-name-bytes", &Limits::name_bytes, "The name of a run, task, metric or evaluation, or a launch id"},
    {"--max-runs", &Limits::runs, "In all, less the earlier starts of other names"},
    {"--max-streams", &Limits::streams, "In all"},
    {"--max-waiting-calls", &Limits::waiting_calls, "A run's waiting reads and watchers; each other queue of calls"},
    {"--max-host-memory-bytes", &Limits::host_memory_bytes,
     "Rows, scratch and waiting batches in the host's memory; 0 is all", 0},
    {"--max-device-memory-bytes", &Limits::device_memory_bytes, "The same on each GPU; 0 is all", 0},
    {"--max-disk-bytes", &Limits::disk_bytes, "The logs and kept rows of all runs; 0 is all", 0},
    {"--max-ring-bytes", &Limits::ring_bytes, "The mapped rings of local writers; further ones use gRPC", 0},
    {"--max-sealed-evaluations", &Limits::sealed_evaluations, "Per run; then the oldest result is forgotten"},
    {"--max-kept-evaluations", &Limits::kept_evaluations, "Per run and name; then the oldest loses its rows", 0},
    {"--max-kept-bytes", &Limits::kept_bytes, "The rows of all sealed evaluations; then older ones lose theirs", 0},
    {"--max-writers", &Limits::writers, "Per run; then the one that left longest ago is forgotten"},
    {"--max-remembered-refusals", &Limits::remembered_refusals, "Per writer; older ones are only counted"},
    {"--max-stream-queue-bytes", &Limits::stream_queue_bytes, "Per stream; then its next read is delayed"},
    {"--max-stream-queue-messages", &Limits::stream_queue_messages, "The same, in messages"},
    {"--max-unsent-refusals", &Limits::unsent_refusals, "The same, in refusals that the writer has not read"},
});

}  // namespace recmeter::server
