#include "recmeter/writer.h"

#include <utility>

#include "client/core/writer_state.h"

namespace recmeter::client {

Evaluation::Evaluation(std::shared_ptr<WriterState> state, v1::EvaluationId id)
    : state_(std::move(state)), id_(std::move(id)) {}

absl::Status Evaluation::Write(const Batch& batch) {
  // Rows that fail to go out count too, so that the result is marked incomplete.
  if (!batch.predictions.empty() && batch.predictions.front().rows > 0) {
    submitted_rows_ += batch.predictions.front().rows;
  }
  return state_->Write(batch, &id_);
}

absl::StatusOr<v1::Snapshot> Evaluation::Finish(absl::Duration timeout) {
  return state_->FinishEvaluation(id_, submitted_rows_, timeout);
}

Writer::Writer(std::shared_ptr<WriterState> state) : state_(std::move(state)) {}

Writer& Writer::operator=(Writer&& other) noexcept {
  Writer replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

Writer::~Writer() {
  if (state_) state_->Abandon();
}

absl::Status Writer::Write(const Batch& batch) { return state_->Write(batch, /*evaluation=*/nullptr); }

absl::Status Writer::Flush() { return state_->Flush(); }

absl::Status Writer::Close() { return state_->Close(); }

absl::StatusOr<Evaluation> Writer::BeginEvaluation(std::string_view name) {
  CLIENT_ASSIGN_OR_RETURN(id, state_->BeginEvaluation(name));
  return Evaluation(state_, std::move(id));
}

absl::StatusOr<std::string> Writer::Checkpoint() { return state_->Checkpoint(); }

absl::StatusOr<Resumed> Writer::Resume(std::string_view token) { return state_->Resume(token); }

WriterCounts Writer::counts() const { return state_->counts(); }

uint64_t Writer::attempt() const { return state_->attempt(); }

std::string Writer::run_id() const { return state_->run_id(); }

}  // namespace recmeter::client
