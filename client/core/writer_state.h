#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/core/requests.h"
#include "client/core/trainer/start.h"
#include "recmeter/writer.h"

namespace recmeter::client {

// What a Writer and its Evaluations share for one daemon: the client core, with its sender in this process and with
// calls that wait. Their header states the contract. Used from one thread at a time.
class WriterState final : private SenderListener {
 public:
  // Without a membership, returns once the daemon has let the writer join. A rank joins when it first has a use for it.
  static absl::StatusOr<std::shared_ptr<WriterState>> Create(std::shared_ptr<const Connection> connection,
                                                             const v1::RunInfo& run, const WriterOptions& options,
                                                             absl::Time opened);

  WriterState(std::shared_ptr<const Connection> connection, v1::RunInfo run, WriterOptions options,
              std::unique_ptr<Producer> producer);

  absl::Status Write(const Batch& batch, const ring::Target& target);
  // Tells the daemon of rows that it will never get.
  void Drop(int64_t rows, std::optional<int64_t> step, const ring::Target& target) {
    producer_->Drop({.rows = rows, .target = target}, {.step = step});
  }
  absl::Status Flush();
  // A quiet ending leaves the rank unfinished.
  absl::Status Close(Ending ending);

  // Comes before BeginEvaluation, which returns the ordinal.
  absl::Status JoinToEvaluate(const std::string& name);
  uint64_t BeginEvaluation(const std::string& name) { return start_.BeginEvaluation(name); }
  absl::StatusOr<v1::Snapshot> FinishEvaluation(const ring::Target& target, int64_t submitted_rows,
                                                std::optional<int64_t> step, absl::Duration timeout);

  absl::StatusOr<std::string> Checkpoint();
  absl::StatusOr<v1::RewindRunResponse> Resume(std::string_view text);

  WriterCounts counts() const;
  Seat seat() const { return start_.seat(); }

 private:
  void OnNotice(const std::string& notice) override;

  absl::Status CheckOpen() const;
  // `action` is such as "evaluate".
  absl::Status CheckRank(const std::string& action) const;
  // Starts the sender, unless it runs.
  Sender& Connect();
  // It ends with the sender's own end, when the daemon ends a stream for want of room, or after the
  // connection's timeout without an acknowledgement.
  absl::Status WaitUntil(const std::function<bool(const SenderState&)>& done);
  absl::Status WaitForSeat();
  absl::Status WaitUntilSettled();
  absl::Status TakeRefusal();
  WriterCounts CountsOf(const SenderState& state) const;

  const std::shared_ptr<const Connection> connection_;
  const v1::RunInfo run_;
  const WriterOptions options_;
  const std::unique_ptr<Producer> producer_;
  Start start_;
  bool trains_ = !options_.membership;
  int64_t max_batch_bytes_ = 0;
  std::optional<absl::Status> close_result_;

  WriterCounts counts_;  // But for what the sender has heard.
  // The rows submitted before each record that is not known to be free, up to the latest.
  std::deque<int64_t> rows_before_;
  std::unique_ptr<Sender> sender_;
  std::unique_ptr<Requests> requests_;
};

}  // namespace recmeter::client
