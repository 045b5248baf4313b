#pragma once

// What a writer and the daemon say to each other besides batches. proto/recmeter/v1/batch.proto gives the meanings.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/model/run_progress.h"
#include "server/model/slice_names.h"

namespace recmeter::server {

struct Membership {
  uint32_t rank = 0;
  uint32_t world_size = 0;
  std::string launch_id;
  uint64_t attempt = 0;
  uint64_t start_stamp = 0;  // The rank's state keeps it, for readers.
};

struct Join {
  std::string run;
  std::string run_id;
  std::string writer_id;
  std::optional<Membership> membership;
};

// A rank's wish for a place in one run, ahead of its Join.
struct SeatRequest {
  std::string writer_id;
  Membership membership;
  std::optional<Time> process_start;
  uint64_t after_attempt = 0;  // The attempts up to this one have no place for it.
  bool trains = true;

  // The least number of the attempt that it begins if the current one has no place. 0 means that it begins none.
  uint64_t next_attempt = 0;
};

struct ProgressReport {
  std::optional<int64_t> step;
  Tally dropped;
  bool closed = false;
  std::vector<int64_t> checkpoint_steps;
  bool sync = false;
  int64_t step_updates = 1;
  uint64_t dropped_after = 0;
  uint64_t queued_through = 0;
  std::vector<SliceName> slice_names;
};

struct Refusal {
  uint64_t sequence = 0;
  absl::Status reason;
  int64_t rows = 0;
};

struct Acknowledgement {
  uint64_t accepted_through = 0;
  uint64_t durable_through = 0;
  std::vector<Refusal> refusals;
  Tally refused;
  uint64_t progress_count = 0;
  std::vector<std::string> notices;
};

// Bounds what waits for a writer that does not listen.
inline void KeepLatestNotices(std::vector<std::string>& notices) {
  constexpr ptrdiff_t kMost = 16;
  if (std::ssize(notices) > kMost) notices.erase(notices.begin(), notices.end() - kMost);
}

struct Joined {
  std::string run_id;
  uint64_t attempt = 0;
  Acknowledgement acknowledgement;
  bool stored = false;
};

struct RewindRequest {
  uint64_t attempt = 0;
  std::string run_id;
  Checkpoint checkpoint;
  uint32_t rank = 0;
  int64_t submitted_rows = 0;
};

struct Rewound {
  int64_t rows = 0;
  int64_t missing_rows = 0;
  std::vector<uint32_t> short_ranks;
  bool window_lost = false;
};

}  // namespace recmeter::server
