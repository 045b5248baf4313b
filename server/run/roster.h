#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/journal/records.h"
#include "server/model/batch.h"
#include "server/model/messages.h"
#include "server/model/run_progress.h"

namespace recmeter::server {

class Stream;

// Whether a writer may present itself like that.
absl::Status CheckWriter(const std::string& id, const std::optional<Membership>& membership, const Limits& limits);

// What a run remembers of a writer across its streams.
struct Writer {
  std::string id;
  std::optional<Membership> membership;  // With the attempt that it was given.
  uint64_t settled_through = 0;
  uint64_t durable_through = 0;
  Tally dropped;
  Tally refused;
  std::vector<Refusal> latest_refusals;
  std::shared_ptr<Stream> stream;  // While it is connected.
  Time left;
  bool undecided = false;  // It took its place only to read or evaluate.

  // What its Progress messages have said since the run was loaded.
  bool closed = false;
  uint64_t dropped_after = 0;
  uint64_t queued_through = 0;

  std::vector<std::string> notices;  // For its next stream.

  Acknowledgement Acknowledge(std::vector<Refusal> refusals = {}) const {
    return {.accepted_through = settled_through,
            .durable_through = durable_through,
            .refusals = std::move(refusals),
            .refused = refused};
  }
};

enum class Attendance : uint8_t {
  kAwaited,   // No writer has come yet, or come back since the run was loaded.
  kPresent,   // One is connected and has not closed.
  kFinished,  // The last one closed.
  kDeserted,  // The last one went away without closing.
};

// A run's writers and attempts. It keeps the attempt, the ranks and the losses in `progress`, and ends the streams
// that lose their place. Used from the worker thread only.
class Roster {
 public:
  // It calls `end_attempt` before it begins the next.
  Roster(RunProgress& progress, const Limits& limits, std::function<void()> end_attempt)
      : progress_(progress), limits_(limits), end_attempt_(std::move(end_attempt)) {}

  // Gives a rank its place, or finds the one that it has. Null if there is none for it. On error nothing changes.
  absl::StatusOr<Writer*> Seat(const SeatRequest& request);

  // Connects `stream` as the writer that `join` names, starting a new attempt if need be. On error nothing changes.
  absl::StatusOr<Writer*> Connect(const Join& join, const std::shared_ptr<Stream>& stream);

  // Null if the stream has no place any more.
  Writer* WriterOf(const Stream& stream);
  // The same, for a message that has just arrived.
  Writer* HearFrom(const Stream& stream);

  // Null if it has been forgotten.
  Writer* Find(const std::string& id);

  // Its stream is over, though the messages are still to take effect. Disconnect follows them.
  void NoteLeaving(const Writer& writer);
  void Disconnect(Writer& writer);

  // Ends the writer's stream, if it has one.
  void Dismiss(Writer& writer, const absl::Status& reason);

  // Records the fate of a batch. Returns the refusal, if it is one.
  std::vector<Refusal> Settle(Writer& writer, const Batch& batch, const absl::Status& fate, bool is_late);

  // The writer must send the batch again, and its rank lacks rows if it never does. Says whether that was news.
  bool PutOff(Writer& writer, const Batch& batch);

  // Says whether it was news.
  bool Apply(Writer& writer, const ProgressReport& report);

  // Tells the connected writers now, and the attempt's other unfinished ranks when they connect.
  void Notify(const std::string& notice);

  Attendance attendance() const;

  void ResetCounts();

  void EndStreams(const absl::Status& reason);

  // A record of the writer and its rank.
  Record Store(const Writer& writer, std::vector<Refusal> new_refusals = {});
  Record StoreAll() const;
  absl::Status Restore(const Record& record);

 private:
  void Remember(Writer& writer, Refusal refusal) const;
  absl::Status CheckReturn(const Writer& writer, const std::optional<Membership>& membership) const;
  absl::Status MakeRoom();
  // The undecided writer that `request` replaces: its rank has now joined the others in training, as a new writer.
  Writer* PredecessorOf(const SeatRequest& request);
  bool HasPlaceFor(const SeatRequest& request);
  void StartAttempt(const Membership& membership, uint64_t number);
  // The first step from which a rank's next rows come. `rank` is null for a writer that is none.
  Checkpoint NextStep(const RankState* rank) const;
  // Brings the rank's flags up to the writer's batches. Says whether they changed.
  bool NoteBacklog(const Writer& writer, RankState& rank);
  std::vector<RankState>::iterator PlaceOf(uint32_t rank);
  // Null unless the writer belongs to the current attempt.
  RankState* RankOf(const Writer& writer);

  RunProgress& progress_;
  const Limits& limits_;
  const std::function<void()> end_attempt_;
  std::unordered_map<std::string, Writer> writers_;
  std::unordered_map<const Stream*, Writer*> connected_;
  Attendance when_empty_ = Attendance::kAwaited;
};

}  // namespace recmeter::server
