#pragma once

// Streams rows into a run.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "recmeter/batch.h"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

struct WriterParts;

// A writer's place in a job.
struct Membership {
  uint32_t rank = 0;
  uint32_t world_size = 1;
  // Optional text that the ranks of one start share and that differs between starts.
  std::string launch_id;
};

struct WriterOptions {
  // With it the writer is a rank of a start of a job. The start begins empty at its first training batch, and takes the
  // name from any earlier run. Without it the writer only adds rows: it has no step, cannot evaluate and never
  // displaces another writer.
  std::optional<Membership> membership;
  // Write waits while this much is not yet durable. A batch that is larger by itself travels alone.
  int64_t max_pending_bytes = int64_t{64} << 20;
  // A rank's first training batch continues the run that has the name instead, and fences its old attempt out.
  bool resume = false;
  // Told, on any thread, when another job takes the name or the daemon gives up a checkpoint. It must not use the
  // writer. Unset writes the notice to standard error.
  std::function<void(const std::string&)> on_notice;
};

// The fate of a writer's rows, those of its evaluations included. Submitted = accepted + refused + pending.
struct WriterCounts {
  int64_t submitted_rows = 0;
  int64_t accepted_rows = 0;
  int64_t refused_rows = 0;
  int64_t pending_rows = 0;
};

// What a run holds after Writer::Resume.
struct Resumed {
  // Lifetime rows at the checkpoint.
  int64_t rows = 0;
  // Rows that the token's rank had written and that are not among them.
  int64_t missing_rows = 0;
  // The ranks whose batches ended before the checkpoint's step.
  std::vector<uint32_t> short_ranks;
  // The checkpoint was too old to have its window kept, so only the lifetime values came back.
  bool window_lost = false;
};

// One rank's part in an exact pass over rows that stay out of the run's window. It shares its writer's stream, so it
// is used from the writer's thread, and fails once the writer is closed.
class Evaluation {
 public:
  Evaluation(Evaluation&&) = default;
  Evaluation& operator=(Evaluation&&) = default;

  // As Writer::Write. After an error, the result will lack these rows and say so.
  absl::Status Write(const Batch& batch);

  // Waits up to `timeout` for the other ranks and returns the one result that all of them get. It is marked
  // `incomplete` if a rank or a row is missing. May be repeated.
  absl::StatusOr<v1::Snapshot> Finish(absl::Duration timeout = absl::Minutes(10));

 private:
  friend class Writer;
  Evaluation(std::shared_ptr<WriterParts> parts, std::string_view name, uint64_t ordinal, std::optional<int64_t> step);

  std::shared_ptr<WriterParts> parts_;
  std::string name_;
  uint64_t ordinal_;
  std::optional<int64_t> step_;
  int64_t submitted_rows_ = 0;
};

// Sends batches in the background, keeps each until it is durable, and reconnects and resends by itself; a batch
// counts once however often it travels. Use it from one thread at a time.
//
// A call that has waited for the connection's timeout with no acknowledgement is DEADLINE_EXCEEDED; one that finds the
// daemon's disk or memory full is RESOURCE_EXHAUSTED. After both, the writer keeps trying and stays usable.
//
// A run that was deleted or lost is NOT_FOUND, and an attempt that was fenced out is ABORTED.
// Those end the writer, and every later call repeats them.
class Writer {
 public:
  Writer(Writer&&) = default;
  Writer& operator=(Writer&& other) noexcept;
  // Without a Close, waits as Flush does and leaves the rank unfinished.
  ~Writer();

  // Copies the batch and queues it. Never modifies the caller's memory and keeps no pointer into it. A rank's first
  // call waits for the daemon to give it a place.
  //
  // The daemon takes or refuses a batch whole. Only one above its size limit, or 1 GiB, is cut into several, and only
  // then can an error leave a part queued; `counts()` says how much. A run with a metric that is defined per
  // batch never has one cut: a batch above its `max_batch_rows` is INVALID_ARGUMENT.
  absl::Status Write(const Batch& batch);

  // Waits until every batch is durable and every checkpoint has arrived. If the daemon has refused batches since the
  // last Flush, returns its reason for the first. They are not resent, and the writer stays usable.
  absl::Status Flush();

  // Flushes and tells the daemon that this writer has finished. The writer ends whatever the result, which a repeated
  // call returns again.
  absl::Status Close();

  // Needs a membership. Every rank begins the same evaluations in the same order; a name may return. The result
  // has the ranks' step, unless `step` gives another.
  absl::StatusOr<Evaluation> BeginEvaluation(std::string_view name, std::optional<int64_t> step = std::nullopt);

  // Has the daemon keep a checkpoint at this rank's step, and returns a token to store with the model. It never waits.
  // Every rank calls it at the same step, and later batches have higher steps. Needs a membership.
  absl::StatusOr<std::string> Checkpoint();

  // Takes the run back to the checkpoint, and continues this rank's steps from there. Every rank of a restarted job
  // calls it before its first Write, with the token of any rank; the run is rewound once. A checkpoint that has
  // expired and a daemon without a data folder are FAILED_PRECONDITION, and the writer stays usable.
  absl::StatusOr<Resumed> Resume(std::string_view token);

  WriterCounts counts() const;

  // Which start of the job this writer belongs to; 0 without a membership, and until the rank has written, evaluated
  // or resumed.
  uint64_t attempt() const;
  // The run that it writes to, whatever that is called by now; empty until a rank has its place.
  std::string run_id() const;

 private:
  friend class Client;
  explicit Writer(std::shared_ptr<WriterParts> parts);

  std::shared_ptr<WriterParts> parts_;
};

}  // namespace recmeter::client
