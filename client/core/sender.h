#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "client/core/run_calls.h"
#include "client/core/sender_state.h"

namespace recmeter::client {

// What a Sender tells its owner, on any thread. None may call the sender.
class SenderListener {
 public:
  // Something that the writer's user should hear, even one who checks every result.
  virtual void OnNotice(const std::string& notice) = 0;
  // For a user who checks none. Troubles of one `kind` are alike.
  virtual void OnTrouble(const std::string& /*kind*/, const std::string& /*message*/) {}
  // Why the daemon is not taking the batches, or OK once it is again.
  virtual void OnShutOut(uint64_t /*generation*/, const absl::Status& /*reason*/) {}
  // The daemon has answered for this claim. `run_id` is empty if the writer has no values of its own.
  virtual void OnConnected(uint64_t /*generation*/, const std::string& /*run_id*/) {}

 protected:
  ~SenderListener() = default;
};

struct SenderSettings {
  std::string run;
  v1::RunConfig config;
  ring::Schema schema;
  int names_file = -1;  // To which a trainer in another process writes its SegmentNames.
  // For a writer that must never be held up. A run that is lost is opened again, a refused token is tried again, and
  // batches that can never be accepted are discarded. Otherwise each of these ends the sender's work.
  bool outlasts_failures = false;
  // The writer drops what finds no room in the ring, so the daemon may not hold that many batches back.
  bool drops_when_full = false;
};

// Gets the place that a ring's writer claims and carries its records there, over one stream after another, on threads
// of its own. It keeps nothing that its successor would need.
class Sender {
 public:
  // All but the settings outlive it.
  Sender(const Connection& connection, const ring::Ring& ring, SenderSettings settings, SenderListener& listener);
  // Breaks off whatever is under way.
  ~Sender();

  const Connection& connection() const { return calls_.connection(); }
  const SenderSettings& settings() const { return settings_; }
  SenderMonitor& monitor() { return monitor_; }

  // The daemon hears of them before any record that is published afterwards.
  void NameSegments(const std::string& input, const std::map<int64_t, std::string>& names);

 private:
  using Stream = grpc::ClientReaderWriter<v1::StreamBatchesRequest, v1::StreamBatchesResponse>;

  void Work();
  // Whether the claim is outdated, or the sender is to stop. That ends each of the waits below.
  bool MustTurn() const;
  void WaitFor(const std::function<bool(SenderState&)>& done, ring::Time deadline = ring::kNever);
  void Pause(absl::Duration pause);

  // For a writer without a claim.
  absl::Status StayOpen();
  // One stream, from the seat to its end.
  absl::Status Connect(const Claim& claim);
  absl::Status TakeSeat(const Claim& claim);
  // Rewinds if that is due, and starts the session.
  absl::Status Begin(const Claim& claim, const v1::Joined& joined);
  absl::Status Exchange(Stream& stream, grpc::ClientContext& context, const v1::Joined& joined);
  absl::Status Send(Stream& stream, const v1::Joined& joined, const std::atomic<bool>& has_ended);

  void NoteContinuation(const Claim& claim, const absl::StatusOr<v1::RewindRunResponse>& outcome);
  void Acknowledge(SenderState& state, const v1::Acknowledgement& acknowledgement);
  // Returns how long to pause.
  absl::Duration NoteFailure(SenderState& state, const absl::Status& failure);
  void NoteShutOut(const SenderState& state, const absl::Status& reason);

  const ring::Ring& ring_;
  const SenderSettings settings_;
  SenderListener& listener_;
  RunCalls calls_;
  SenderMonitor monitor_;
  bool offers_ring_ = ring_.file() >= 0;
  bool is_shut_out_ = false;  // The monitor guards it.
  std::thread thread_;
};

}  // namespace recmeter::client
