#include "recmeter/writer.h"

#include <utility>

#include "client/core/writer_parts.h"

namespace recmeter::client {

Evaluation::Evaluation(std::shared_ptr<WriterParts> state, std::string_view name, uint64_t ordinal,
                       std::optional<int64_t> step)
    : state_(std::move(state)), name_(name), ordinal_(ordinal), step_(step) {}

absl::Status Evaluation::Write(const Batch& batch) {
  // Rows that fail to go out count too, so that the result is marked incomplete.
  if (!batch.predictions.empty() && batch.predictions.front().rows > 0) {
    submitted_rows_ += batch.predictions.front().rows;
  }
  return state_->Write(batch, {.name = name_, .ordinal = ordinal_});
}

absl::StatusOr<v1::Snapshot> Evaluation::Finish(absl::Duration timeout) {
  return state_->FinishEvaluation({.name = name_, .ordinal = ordinal_}, submitted_rows_, step_, timeout);
}

Writer::Writer(std::shared_ptr<WriterParts> state) : state_(std::move(state)) {}

Writer& Writer::operator=(Writer&& other) noexcept {
  Writer replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

Writer::~Writer() {
  if (state_) state_->Close(Ending::kQuiet).IgnoreError();
}

absl::Status Writer::Write(const Batch& batch) { return state_->Write(batch, /*target=*/{}); }

absl::Status Writer::Flush() { return state_->Flush(); }

absl::Status Writer::Close() { return state_->Close(Ending::kClean); }

absl::StatusOr<Evaluation> Writer::BeginEvaluation(std::string_view name, std::optional<int64_t> step) {
  CLIENT_ASSIGN_OR_RETURN(ordinal, state_->BeginEvaluation(std::string(name)));
  return Evaluation(state_, name, ordinal, step);
}

absl::StatusOr<std::string> Writer::Checkpoint() { return state_->Checkpoint(); }

absl::StatusOr<Resumed> Writer::Resume(std::string_view token) { return state_->Resume(token); }

WriterCounts Writer::counts() const { return state_->counts(); }

uint64_t Writer::attempt() const { return state_->attempt(); }

std::string Writer::run_id() const { return state_->run_id(); }

}  // namespace recmeter::client
