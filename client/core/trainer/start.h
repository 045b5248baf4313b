#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "client/core/trainer/producer.h"

namespace recmeter::client {

// One writer's part in a start of its job: the place that it claims, its evaluations and its checkpoints. It never
// waits, since it only notes in the ring what the sender then asks of the daemon. Any thread may call it.
class Start {
 public:
  // With `resumes`, training continues the run that has the name unless a token is loaded first.
  Start(Producer& producer, bool resumes) : producer_(producer), resumes_(resumes) {}

  // Comes before any claim.
  void Enrol(const Member& member);
  // The only claim of a writer that is no rank.
  void AddTo(const std::string& run_id);

  // Claims a place that disturbs nobody, unless the writer has one.
  void Join();
  // Comes before a training batch.
  void Train();
  // Joins, and returns the ordinal.
  uint64_t BeginEvaluation(const std::string& name);

  struct Saved {
    Token token;
    bool is_new = false;  // The sender has not been told of this checkpoint before.
  };
  Saved Save();

  // Whether loading the token would fence out an attempt that this writer has trained.
  bool EndsTraining(const Token& token) const;
  // Continues from the token's step. No batch may be between Reserve and Publish.
  void Load(const Token& token, ring::Time rewind_deadline);

  Claim claim() const { return producer_.state().claim.Load(); }
  Seat seat() const { return producer_.state().SeatOf(claim()); }

 private:
  bool HasUpdates() const;
  bool IsStillLoaded() const;
  bool NeedsNewWriter(const Token& token) const;
  // A new writer is one that the daemon does not know. `step` is that of a token.
  void Announce(bool as_new_writer, std::optional<int64_t> step = std::nullopt);

  Producer& producer_;
  mutable std::mutex mu_;
  bool resumes_;
  Claim claim_;
  std::map<std::string, uint64_t> evaluations_begun_;
  std::optional<Token> loaded_;
  int64_t batches_at_loading_ = 0;
};

}  // namespace recmeter::client
