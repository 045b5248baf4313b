#include "recmeter/writer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/core/daemons.h"
#include "client/core/in_parallel.h"
#include "client/core/packing.h"
#include "client/core/spread_merge.h"
#include "client/core/spread_run.h"
#include "client/core/writer_state.h"

namespace recmeter::client {

// What a Writer and its Evaluations share: a writer for each part of the run.
struct WriterParts {
  static absl::StatusOr<std::shared_ptr<WriterParts>> Create(const Daemons& daemons, const v1::RunInfo& run,
                                                             const WriterOptions& options);

  // These two go to all the parts, and give the first one's error.
  absl::Status ForEach(const std::function<absl::Status(size_t part)>& call) const;
  absl::Status Write(const Batch& batch, const ring::Target& target) const;
  Batch ColumnsOf(const Batch& batch, size_t part) const;

  v1::RunInfo run;
  ring::Schema schema;  // Of the whole.
  std::vector<std::shared_ptr<WriterState>> writers;
};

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
    all->writers.push_back(std::move(writer));
    return all;
  }
  WriterOptions shared = options;
  shared.max_pending_bytes /= run.parts_size();
  for (const v1::RunPart& part : run.parts()) {
    const std::shared_ptr<const Connection> connection = daemons.Named(part.server());
    if (!part.has_run() || !connection) return absl::UnavailableError("a part of the run is missing: " + part.fault());
    // A rank takes the name on every daemon, but any other writer adds to the run that has it.
    if (!options.membership && part.run().start_stamp() != run.parts(0).run().start_stamp()) {
      return absl::FailedPreconditionError("on " + Printable(part.server()) + ", the name " + Quoted(run.name()) +
                                           " is still that of another start; delete its run, or use another name");
    }
    v1::RunInfo own = part.run();
    *own.mutable_config() = PartOf(run.config(), all->writers.size());
    if (run.has_requested_config()) {
      *own.mutable_requested_config() = PartOf(run.requested_config(), all->writers.size());
    }
    CLIENT_ASSIGN_OR_RETURN(writer, WriterState::Create(connection, own, shared, opened));
    all->writers.push_back(std::move(writer));
  }
  all->run = run;
  all->schema = SchemaOf(run);
  return all;
}

absl::Status WriterParts::ForEach(const std::function<absl::Status(size_t)>& call) const {
  std::vector<absl::Status> outcomes(writers.size());
  InParallel(outcomes.size(), [&](size_t part) { outcomes[part] = call(part); });
  for (const absl::Status& outcome : outcomes) CLIENT_RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

absl::Status WriterParts::Write(const Batch& batch, const ring::Target& target) const {
  if (writers.size() == 1) return writers.front()->Write(batch, target);
  CLIENT_ASSIGN_OR_RETURN(checked, CheckedBatch::Create(batch, run.config(), schema));
  CLIENT_RETURN_IF_ERROR(CheckWholeBatch(checked.rows(), run.max_batch_rows()));
  std::vector<size_t> failed;
  absl::Status outcome;
  for (size_t part = 0; part < writers.size(); ++part) {
    const absl::Status written = writers[part]->Write(ColumnsOf(batch, part), target);
    if (!written.ok()) failed.push_back(part);
    outcome.Update(written);
  }
  // The others have the batch, so it cannot be written again.
  if (failed.size() == writers.size()) return outcome;
  for (const size_t part : failed) writers[part]->Drop(checked.rows(), batch.step, target);
  return outcome;
}

Batch WriterParts::ColumnsOf(const Batch& batch, size_t part) const {
  Batch own = batch;
  for (Columns* const columns : {&own.predictions, &own.labels, &own.weights}) {
    const Columns all = std::exchange(*columns, {});
    for (int task = 0; task < std::ssize(all); ++task) {
      if (run.config().spread().parts(task) == part) columns->push_back(all[task]);
    }
  }
  const auto& wanted = run.parts(static_cast<int>(part)).run().inputs();
  std::erase_if(own.inputs,
                [&](const auto& input) { return std::ranges::count(wanted, input.first, &v1::InputInfo::name) == 0; });
  return own;
}

absl::StatusOr<Writer> Client::OpenWriter(const v1::RunInfo& run, const WriterOptions& options) const {
  CLIENT_ASSIGN_OR_RETURN(parts, WriterParts::Create(*connection_, run, options));
  if (!options.membership && !run.requested_config().tags().empty()) {  // A rank's go with its start.
    v1::OpenRunRequest request;
    request.set_run(run.name());
    *request.mutable_config() = run.requested_config();
    CLIENT_RETURN_IF_ERROR(connection_->Read(&Connection::Stub::OpenRun, run.name(), request).status());
  }
  return Writer(std::move(parts));
}

Evaluation::Evaluation(std::shared_ptr<WriterParts> parts, std::string_view name, uint64_t ordinal,
                       std::optional<int64_t> step)
    : parts_(std::move(parts)), name_(name), ordinal_(ordinal), step_(step) {}

absl::Status Evaluation::Write(const Batch& batch) {
  // Rows that fail to go out count too, so that the result is marked incomplete.
  if (!batch.predictions.empty() && batch.predictions.front().rows > 0) {
    submitted_rows_ += batch.predictions.front().rows;
  }
  return parts_->Write(batch, {.name = name_, .ordinal = ordinal_});
}

absl::StatusOr<v1::Snapshot> Evaluation::Finish(absl::Duration timeout) {
  const auto finish = [&](size_t part) {
    return parts_->writers[part]->FinishEvaluation({.name = name_, .ordinal = ordinal_}, submitted_rows_, step_,
                                                   timeout);
  };
  if (parts_->writers.size() == 1) return finish(0);
  std::vector<absl::StatusOr<v1::Snapshot>> results(parts_->writers.size());
  std::vector<PartAnswer> answers(parts_->writers.size());
  const absl::Status outcome = parts_->ForEach([&](size_t part) {
    absl::StatusOr<v1::Snapshot>& result = results[part] = finish(part);
    answers[part] = {.part = part,
                     .server = parts_->run.parts(static_cast<int>(part)).server(),
                     .fault = std::string(result.status().message()),
                     .message = result.ok() ? &*result : nullptr};
    return result.status();
  });
  if (std::ranges::none_of(answers, &PartAnswer::message)) return outcome;
  v1::Snapshot whole;
  MergeAnswers(parts_->run.config(), std::move(answers), whole);
  return whole;
}

Writer::Writer(std::shared_ptr<WriterParts> parts) : parts_(std::move(parts)) {}

Writer& Writer::operator=(Writer&& other) noexcept {
  Writer replaced(std::move(other));
  std::swap(parts_, replaced.parts_);
  return *this;
}

Writer::~Writer() {
  if (parts_) parts_->ForEach([&](size_t part) { return parts_->writers[part]->Close(Ending::kQuiet); }).IgnoreError();
}

absl::Status Writer::Write(const Batch& batch) { return parts_->Write(batch, /*target=*/{}); }

absl::Status Writer::Flush() {
  return parts_->ForEach([&](size_t part) { return parts_->writers[part]->Flush(); });
}

absl::Status Writer::Close() {
  return parts_->ForEach([&](size_t part) { return parts_->writers[part]->Close(Ending::kClean); });
}

absl::StatusOr<Evaluation> Writer::BeginEvaluation(std::string_view name, std::optional<int64_t> step) {
  CLIENT_RETURN_IF_ERROR(
      parts_->ForEach([&](size_t part) { return parts_->writers[part]->JoinToEvaluate(std::string(name)); }));
  uint64_t ordinal = 0;
  for (const auto& writer : parts_->writers) ordinal = writer->BeginEvaluation(std::string(name));
  return Evaluation(parts_, name, ordinal, step);
}

absl::StatusOr<std::string> Writer::Checkpoint() {
  std::vector<std::string> tokens;
  for (const auto& writer : parts_->writers) {
    CLIENT_ASSIGN_OR_RETURN(token, writer->Checkpoint());
    tokens.push_back(std::move(token));
  }
  return JoinTokens(tokens);
}

absl::StatusOr<Resumed> Writer::Resume(std::string_view token) {
  const std::vector<std::string> tokens = SplitToken(token);
  for (const std::string& one : tokens) CLIENT_RETURN_IF_ERROR(Token::FromText(one).status());
  CLIENT_RETURN_IF_ERROR(CheckTokenParts(tokens.size(), parts_->writers.size()));
  std::vector<v1::RewindRunResponse> each(parts_->writers.size());
  CLIENT_RETURN_IF_ERROR(parts_->ForEach([&](size_t part) -> absl::Status {
    CLIENT_ASSIGN_OR_RETURN(rewound, parts_->writers[part]->Resume(tokens[part]));
    each[part] = std::move(rewound);
    return absl::OkStatus();
  }));
  std::vector<PartAnswer> answers;
  for (v1::RewindRunResponse& rewound : each) answers.push_back({.message = &rewound});
  v1::RewindRunResponse whole;
  MergeAnswers(parts_->run.config(), std::move(answers), whole);
  return Resumed{.rows = whole.rows(),
                 .missing_rows = whole.missing_rows(),
                 .short_ranks = {whole.short_ranks().begin(), whole.short_ranks().end()},
                 .window_lost = whole.window_lost()};
}

// Those of the part that has accepted least.
WriterCounts Writer::counts() const {
  std::vector<WriterCounts> each;
  for (const auto& writer : parts_->writers) each.push_back(writer->counts());
  return std::ranges::min(each, {},
                          [](const WriterCounts& one) { return std::pair(-one.refused_rows, one.accepted_rows); });
}

uint64_t Writer::attempt() const { return parts_->writers.front()->seat().attempt; }

std::string Writer::run_id() const {
  std::vector<std::string> ids;
  for (const auto& writer : parts_->writers) {
    if (ids.emplace_back(writer->seat().run_id.str()).empty()) return "";
  }
  return absl::StrJoin(ids, kBetweenRunIds);
}

}  // namespace recmeter::client
