#include <atomic>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/file_feed.h"
#include "client/cli/report/json_report.h"
#include "client/cli/report/text_report.h"
#include "client/cli/servers.h"
#include "client/cli/watch/terminal.h"
#include "client/core/trainer/private_daemon.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

constexpr const char* kEvalName = "eval";
constexpr const char* kComputing = "computing the metrics";

std::atomic<bool> interrupted = false;

// Has Ctrl-C stop the feeding, so that the command can say what it delivered. A second one ends it at once.
void CatchInterrupt() {
  struct sigaction action{};
  if (sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

absl::Status Adding(const absl::Status& status, const std::string& text) {
  return {status.code(), absl::StrCat(status.message(), text)};
}

void NoteLines(const std::string& text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) Note(std::string(line));
}

// Feeds the file to `sink`, which is `writer` or an evaluation of it, and stops soon after a refusal.
template <typename Sink>
absl::Status FeedTo(Sink& sink, Writer& writer, FileFeed& feed, const v1::RunInfo& run, Progress& progress) {
  return feed.Feed(run, progress, [&](const Batch& batch) {
    if (interrupted) return absl::CancelledError();
    return writer.counts().refused_rows > 0 ? writer.Flush() : sink.Write(batch);
  });
}

// `existing` is what DescribeRun gave.
absl::StatusOr<v1::RunInfo> CreateOrJoinRun(const Client& client, const std::string& name, const FileFeed& feed,
                                            absl::StatusOr<v1::RunInfo> existing) {
  if (absl::IsNotFound(existing.status())) {
    absl::StatusOr<v1::RunInfo> created = client.OpenRun(name, feed.Config());
    if (!created.ok() || created->conflict().empty()) return created;
    existing = client.DescribeRun(name);  // Another sender was quicker.
  }
  if (!existing.ok()) return existing.status();
  CLIENT_RETURN_IF_ERROR(CheckInService(*existing));
  CLIENT_RETURN_IF_ERROR(feed.CheckKeys(*existing));
  return client.OpenRun(name, feed.Config(existing->config()));
}

std::string DeliveredText(const WriterCounts& counts, const FileFeed& feed, const std::string& run) {
  std::string text = absl::StrFormat("; %s %s already delivered to run %s", Counted(counts.accepted_rows, "row"),
                                     counts.accepted_rows == 1 ? "was" : "were", Quoted(run));
  const std::string line = feed.WrittenLine();
  if (counts.pending_rows > 0) {
    absl::StrAppend(&text, ", and up to ", WithCommas(counts.pending_rows), " more may have arrived");
  } else if (counts.accepted_rows > 0 && counts.refused_rows == 0 && !line.empty()) {
    absl::StrAppend(&text, " (through ", line, ")");
  }
  return text;
}

// A read for the sake of the counts, which spares the daemon most metrics.
absl::StatusOr<v1::Snapshot> GetCounts(const Client& client, const v1::RunInfo& run) {
  const auto& metrics = run.config().tasks(0).metrics();
  const std::string first = metrics.empty() ? "default" : metrics[0].name().substr(0, metrics[0].name().find(':'));
  absl::StatusOr<v1::Snapshot> snapshot =
      client.GetSnapshot(run.name(), {.metrics = {first == "default" ? "window.auc" : first}, .run_id = run.run_id()});
  // That metric may have been renamed, or be no default of the task's kind.
  return absl::IsInvalidArgument(snapshot.status()) ? client.GetSnapshot(run.name(), {.run_id = run.run_id()})
                                                    : snapshot;
}

absl::StatusOr<v1::Snapshot> EvalWindow(const Client& client, FileFeed& feed, Progress& progress) {
  CLIENT_ASSIGN_OR_RETURN(run, client.OpenRun(kEvalName, feed.Config()));
  CLIENT_ASSIGN_OR_RETURN(writer, client.OpenWriter(run));
  CLIENT_RETURN_IF_ERROR(FeedTo(writer, writer, feed, run, progress));
  progress.ShowStage(kComputing);
  CLIENT_RETURN_IF_ERROR(writer.Close());
  return client.GetSnapshot(kEvalName);
}

// After an error the writer stays unclosed, so that no part of the files is sealed as if it were the whole.
absl::StatusOr<v1::Snapshot> Evaluate(const Client& client, const v1::RunInfo& run, const std::string& name,
                                      std::optional<int64_t> step, FileFeed& feed, Progress& progress) {
  CLIENT_ASSIGN_OR_RETURN(writer, client.OpenWriter(run, {.membership = Membership()}));
  CLIENT_ASSIGN_OR_RETURN(evaluation, writer.BeginEvaluation(name, step));
  CLIENT_RETURN_IF_ERROR(FeedTo(evaluation, writer, feed, run, progress));
  progress.ShowStage(kComputing);
  CLIENT_RETURN_IF_ERROR(writer.Flush());
  CLIENT_ASSIGN_OR_RETURN(result, evaluation.Finish());
  CLIENT_RETURN_IF_ERROR(writer.Close());
  return result;
}

absl::StatusOr<std::string> SendEvaluation(const Arguments& arguments, const std::string& name, const Client& client,
                                           FileFeed& feed, const v1::RunConfig& existing) {
  CLIENT_ASSIGN_OR_RETURN(run, client.OpenRun(arguments.run, feed.Config(existing)));
  Progress progress;
  CLIENT_ASSIGN_OR_RETURN(result, Evaluate(client, run, name, arguments.step, feed, progress));
  progress.Clear();
  if (!arguments.json) return SnapshotText(result, EvaluationTitle(arguments.run, result), Spelling::kFlags);
  NoteLines(FaultsText(result, Spelling::kFlags));
  return SnapshotJson(result);
}

absl::StatusOr<v1::Snapshot> EvalWholeFile(const Client& client, FileFeed& feed, Progress& progress) {
  v1::RunConfig config = feed.Config();
  config.set_window_rows(1);  // It stays empty.
  CLIENT_ASSIGN_OR_RETURN(run, client.OpenRun(kEvalName, config));
  return Evaluate(client, run, kEvalName, /*step=*/std::nullopt, feed, progress);
}

}  // namespace

absl::StatusOr<ExitCode> Eval(const Arguments& given) {
  Arguments arguments = given;
  CLIENT_ASSIGN_OR_RETURN(daemon,
                          PrivateDaemon::Join({.flags = {"--backend", arguments.backend, "--max-kept-evaluations=0"}}));
  // The user's token and TLS settings are for another daemon.
  const ConnectionOptions connection{.address = daemon->address(), .timeout = arguments.connection.timeout};
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(connection));
  if (arguments.window_rows == 0) {
    CLIENT_ASSIGN_OR_RETURN(catalogue, client.ListMetrics());
    arguments.task_choices.SelectGlobalSessions(catalogue);
  }
  CLIENT_ASSIGN_OR_RETURN(feed, FileFeed::Open(arguments, client));
  Progress progress;
  CLIENT_ASSIGN_OR_RETURN(result, (arguments.window_rows > 0 ? EvalWindow : EvalWholeFile)(client, feed, progress));
  progress.Clear();
  const std::string faults = FaultsText(result, Spelling::kFlags);
  if (arguments.json) NoteLines(faults);
  CLIENT_RETURN_IF_ERROR(Print(
      arguments.json ? SnapshotJson(result) : SnapshotText(result, Printable(feed.files().name()), Spelling::kFlags)));
  return faults.empty() ? kExitOk : kExitUndefined;
}

absl::StatusOr<std::string> Send(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  const absl::StatusOr<v1::RunInfo> existing = client.DescribeRun(arguments.run);
  if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
  absl::StatusOr<FileFeed> feed = FileFeed::Open(arguments, client, existing.value_or(v1::RunInfo()));
  if (!feed.ok()) return Adding(feed.status(), "; 0 rows were delivered");
  if (arguments.evaluation) {
    return SendEvaluation(arguments, *arguments.evaluation, client, *feed, existing.value_or(v1::RunInfo()).config());
  }
  CLIENT_ASSIGN_OR_RETURN(run, CreateOrJoinRun(client, arguments.run, *feed, existing));
  CLIENT_ASSIGN_OR_RETURN(writer, client.OpenWriter(run));
  Progress progress;
  CatchInterrupt();
  absl::Status status = FeedTo(writer, writer, *feed, run, progress);
  progress.ShowStage("waiting for the daemon");
  status.Update(writer.Close());
  if (interrupted) {
    progress.Clear();
    Note("interrupted" + DeliveredText(writer.counts(), *feed, run.name()));
    DieOf(SIGINT);  // Only that also stops a shell's loop.
  }
  if (!status.ok()) return Adding(status, DeliveredText(writer.counts(), *feed, run.name()));

  const absl::StatusOr<v1::Snapshot> snapshot = GetCounts(client, run);
  if (!snapshot.ok()) return Adding(snapshot.status(), DeliveredText(writer.counts(), *feed, run.name()));
  progress.Clear();
  NoteLines(FaultsText(*snapshot, Spelling::kFlags));
  const int64_t sent_rows = writer.counts().accepted_rows;
  if (arguments.json) return DeliveryJson(sent_rows, *snapshot);
  return absl::StrFormat("sent %s to run %s, which now has %s\n%s", Counted(sent_rows, "row"), Quoted(snapshot->run()),
                         WithCommas(snapshot->rows()), LossesText(*snapshot));
}

}  // namespace recmeter::client
