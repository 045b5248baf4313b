#include "client/core/writer_parts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/core/in_parallel.h"
#include "client/core/packing.h"
#include "client/core/spread_merge.h"
#include "client/core/spread_run.h"

namespace recmeter::client {

absl::StatusOr<std::shared_ptr<WriterParts>> WriterParts::Create(const Daemons& daemons, const v1::RunInfo& run,
                                                                 const WriterOptions& options) {
  auto all = std::make_shared<WriterParts>();
  const absl::Time opened = absl::Now();
  if (run.parts().empty()) {
    if (run.config().has_spread()) {
      return absl::FailedPreconditionError("run " + Quoted(run.name()) +
                                           " is spread over several daemons; name them all, with commas");
    }
    CLIENT_ASSIGN_OR_RETURN(writer, WriterState::Create(daemons.each().front(), run, options, opened));
    all->writers_.push_back(std::move(writer));
    return all;
  }
  WriterOptions shared = options;
  shared.max_pending_bytes /= run.parts_size();
  for (const v1::RunPart& part : run.parts()) {
    const std::shared_ptr<const Connection> connection = daemons.Named(part.server());
    if (!part.has_run() || !connection) return absl::UnavailableError("a part of the run is missing: " + part.fault());
    v1::RunInfo own = part.run();
    *own.mutable_config() = PartOf(run.config(), all->writers_.size());
    if (run.has_requested_config()) {
      *own.mutable_requested_config() = PartOf(run.requested_config(), all->writers_.size());
    }
    CLIENT_ASSIGN_OR_RETURN(writer, WriterState::Create(connection, own, shared, opened));
    all->writers_.push_back(std::move(writer));
  }
  all->run_ = run;
  all->schema_ = SchemaOf(run);
  return all;
}

absl::Status WriterParts::Write(const Batch& batch, const ring::Target& target) {
  if (writers_.size() == 1) return writers_.front()->Write(batch, target);
  CLIENT_ASSIGN_OR_RETURN(checked, CheckedBatch::Create(batch, run_.config(), schema_));
  CLIENT_RETURN_IF_ERROR(CheckWholeBatch(checked.rows(), run_.max_batch_rows()));
  std::vector<size_t> failed;
  absl::Status outcome;
  for (size_t part = 0; part < writers_.size(); ++part) {
    const absl::Status written = writers_[part]->Write(ColumnsOf(batch, part), target);
    if (!written.ok()) failed.push_back(part);
    outcome.Update(written);
  }
  // The others have the batch, so it cannot be written again.
  if (failed.size() == writers_.size()) return outcome;
  for (const size_t part : failed) writers_[part]->Drop(checked.rows(), batch.step, target);
  return outcome;
}

absl::Status WriterParts::Flush() {
  return ForEach([&](size_t part) { return writers_[part]->Flush(); });
}

absl::Status WriterParts::Close(Ending ending) {
  return ForEach([&](size_t part) { return writers_[part]->Close(ending); });
}

absl::StatusOr<uint64_t> WriterParts::BeginEvaluation(const std::string& name) {
  CLIENT_RETURN_IF_ERROR(ForEach([&](size_t part) { return writers_[part]->JoinToEvaluate(name); }));
  uint64_t ordinal = 0;
  for (const auto& writer : writers_) ordinal = writer->BeginEvaluation(name);
  return ordinal;
}

absl::StatusOr<v1::Snapshot> WriterParts::FinishEvaluation(const ring::Target& target, int64_t submitted_rows,
                                                           std::optional<int64_t> step, absl::Duration timeout) {
  if (writers_.size() == 1) return writers_.front()->FinishEvaluation(target, submitted_rows, step, timeout);
  std::vector<absl::StatusOr<v1::Snapshot>> results(writers_.size());
  std::vector<PartAnswer> answers(writers_.size());
  const absl::Status outcome = ForEach([&](size_t part) {
    absl::StatusOr<v1::Snapshot>& result = results[part];
    result = writers_[part]->FinishEvaluation(target, submitted_rows, step, timeout);
    answers[part] = {.part = part,
                     .server = run_.parts(static_cast<int>(part)).server(),
                     .fault = std::string(result.status().message()),
                     .message = result.ok() ? &*result : nullptr};
    return result.status();
  });
  if (std::ranges::none_of(answers, &PartAnswer::message)) return outcome;
  v1::Snapshot whole;
  MergeAnswers(run_.config(), std::move(answers), whole);
  return whole;
}

absl::StatusOr<std::string> WriterParts::Checkpoint() {
  std::vector<std::string> tokens;
  for (const auto& writer : writers_) {
    CLIENT_ASSIGN_OR_RETURN(token, writer->Checkpoint());
    tokens.push_back(std::move(token));
  }
  return JoinTokens(tokens);
}

absl::StatusOr<Resumed> WriterParts::Resume(std::string_view text) {
  const std::vector<std::string> tokens = SplitToken(text);
  for (const std::string& token : tokens) CLIENT_RETURN_IF_ERROR(Token::FromText(token).status());
  CLIENT_RETURN_IF_ERROR(CheckTokenParts(tokens.size(), writers_.size()));
  std::vector<v1::RewindRunResponse> each(writers_.size());
  CLIENT_RETURN_IF_ERROR(ForEach([&](size_t part) -> absl::Status {
    CLIENT_ASSIGN_OR_RETURN(rewound, writers_[part]->Resume(tokens[part]));
    each[part] = std::move(rewound);
    return absl::OkStatus();
  }));
  std::vector<PartAnswer> answers;
  for (v1::RewindRunResponse& rewound : each) answers.push_back({.message = &rewound});
  v1::RewindRunResponse whole;
  MergeAnswers(run_.config(), std::move(answers), whole);
  return Resumed{.rows = whole.rows(),
                 .missing_rows = whole.missing_rows(),
                 .short_ranks = {whole.short_ranks().begin(), whole.short_ranks().end()},
                 .window_lost = whole.window_lost()};
}

WriterCounts WriterParts::counts() const {
  std::vector<WriterCounts> each;
  for (const auto& writer : writers_) each.push_back(writer->counts());
  return std::ranges::min(each, {},
                          [](const WriterCounts& one) { return std::pair(-one.refused_rows, one.accepted_rows); });
}

std::string WriterParts::run_id() const {
  std::vector<std::string> ids;
  for (const auto& writer : writers_) {
    if (ids.emplace_back(writer->seat().run_id.str()).empty()) return "";
  }
  return absl::StrJoin(ids, kBetweenRunIds);
}

absl::Status WriterParts::ForEach(const std::function<absl::Status(size_t)>& call) const {
  std::vector<absl::Status> outcomes(writers_.size());
  InParallel(outcomes.size(), [&](size_t part) { outcomes[part] = call(part); });
  for (const absl::Status& outcome : outcomes) CLIENT_RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

Batch WriterParts::ColumnsOf(const Batch& batch, size_t part) const {
  Batch own = batch;
  for (Columns* const columns : {&own.predictions, &own.labels, &own.weights}) {
    const Columns all = std::exchange(*columns, {});
    for (int task = 0; task < std::ssize(all); ++task) {
      if (run_.config().spread().parts(task) == part) columns->push_back(all[task]);
    }
  }
  const auto& wanted = run_.parts(static_cast<int>(part)).run().inputs();
  std::erase_if(own.inputs,
                [&](const auto& input) { return std::ranges::count(wanted, input.first, &v1::InputInfo::name) == 0; });
  return own;
}

}  // namespace recmeter::client
