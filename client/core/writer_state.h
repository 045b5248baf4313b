#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "client/core/connection.h"
#include "client/core/outbox.h"
#include "client/core/sender.h"
#include "recmeter/writer.h"

namespace recmeter::client {

// What a Writer and its Evaluations share; their header states the contract. Used from one thread at a time.
class WriterState {
 public:
  // Without a membership, returns once the daemon has let the writer join. A rank joins when it first has a use for it.
  static absl::StatusOr<std::shared_ptr<WriterState>> Create(std::shared_ptr<const Connection> connection,
                                                             const v1::RunInfo& run, const WriterOptions& options);

  WriterState(std::shared_ptr<const Connection> connection, v1::RunInfo run, const WriterOptions& options);

  // `evaluation` is null for training rows.
  absl::Status Write(const Batch& batch, const v1::EvaluationId* evaluation);
  absl::Status Flush();
  absl::Status Close();
  // Ends the writer without the goodbye, after waiting for what is pending.
  void Abandon();

  absl::StatusOr<v1::EvaluationId> BeginEvaluation(std::string_view name);
  absl::StatusOr<v1::Snapshot> FinishEvaluation(const v1::EvaluationId& id, int64_t submitted_rows,
                                                absl::Duration timeout);

  absl::StatusOr<std::string> Checkpoint();
  absl::StatusOr<Resumed> Resume(std::string_view text);

  WriterCounts counts() const;
  const std::string& run_id() const { return run_id_; }
  uint64_t attempt() const { return attempt_; }

 private:
  absl::Status CheckOpen() const;
  // `action` is such as "evaluate".
  absl::Status CheckRank(const std::string& action) const;
  // Does nothing if the writer has a place that serves `purpose`.
  absl::Status Claim(v1::Purpose purpose);
  absl::Status Continue(const v1::CheckpointOrigin& origin);
  // Asks for a place as `writer_id`, and joins there unless this writer already has.
  absl::Status Start(v1::StartRunRequest request, const std::string& writer_id);
  void Join();
  void Notify(const std::string& notice) const;

  // For a call that may be repeated: tries `call` until the daemon has been unreachable for the timeout.
  template <typename Call>
  std::invoke_result_t<Call> Persist(const Call& call) const;

  std::shared_ptr<const Connection> connection_;
  v1::RunInfo run_;
  WriterOptions options_;
  std::string writer_id_;
  std::string run_id_;
  uint64_t attempt_ = 0;
  bool resumes_ = options_.resume;  // Until a token says otherwise.
  bool trains_ = false;
  uint64_t last_sequence_ = 0;
  std::optional<int64_t> step_;
  int64_t step_updates_ = 0;
  int64_t training_rows_ = 0;
  std::map<std::string, uint64_t> evaluations_begun_;
  std::optional<absl::Status> close_result_;
  WriterCounts earlier_counts_;     // From before the writer moved to the run that it resumed.
  std::unique_ptr<Outbox> outbox_;  // Null until it has joined.
  std::optional<Sender> sender_;
};

}  // namespace recmeter::client
