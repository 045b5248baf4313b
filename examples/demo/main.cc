// Streams a simulated training job into a daemon, shows its metrics as they improve, and finds a planted fault.

#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/commands/parse_flags.h"
#include "client/cli/report/explanation_report.h"
#include "client/cli/report/text_report.h"
#include "client/core/trainer/private_daemon.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "examples/demo/simulated_job.h"
#include "recmeter/client.h"

namespace recmeter::client {
namespace {

constexpr int64_t kSteps = 200;
constexpr int64_t kFirstBrokenStep = 163;
constexpr int64_t kLastBrokenStep = 167;
constexpr int64_t kStepsPerLine = 20;
constexpr int64_t kBatchRows = 8'192;
constexpr int64_t kWindowRows = 100'000;

struct Flags {
  std::string server;
  std::string backend = "auto";
  std::string run = "demo";
};

std::string Heading(const v1::RunInfo& run) {
  std::string tasks = absl::StrFormat("%15s", "");
  std::string metrics = absl::StrFormat("%4s %10s", "step", "rows");
  for (const char* task : SimulatedJob::kTasks) {
    absl::StrAppendFormat(&tasks, "    %s %s", task, std::string(27 - std::string_view(task).size(), '-'));
    absl::StrAppendFormat(&metrics, "    %8s  %8s  %8s", "AUC", "NE", "user AUC");
  }
  return absl::StrFormat(
      "Training a simulated recommender; recmeterd (%s backend) measures its last %s rows.\n"
      "AUC should rise and NE, the normalized entropy, should fall.\n\n%s\n%s\n",
      Printable(run.backend()), WithCommas(kWindowRows), tasks, metrics);
}

std::string Line(int64_t step, const v1::Snapshot& snapshot) {
  std::string line = absl::StrFormat("%4d %10s", step, WithCommas(snapshot.rows()));
  for (const v1::TaskSnapshot& task : snapshot.tasks()) {
    line += "  ";
    for (const char* name : {"auc", "ne", "grouped_auc_valid"}) {
      for (const v1::MetricValue& value : task.window()) {
        if (value.name() == name) absl::StrAppendFormat(&line, "  %8s", ValueText(value));
      }
    }
  }
  return line + "\n";
}

absl::Status Train(const Client& client, const std::string& name) {
  v1::RunConfig config;
  for (const char* task : SimulatedJob::kTasks) config.add_tasks()->set_name(task);
  config.set_window_rows(kWindowRows);
  config.set_grouping_keys(true);
  for (const char* column : SimulatedJob::kSegmentBy) config.add_segment_columns(column);
  CLIENT_ASSIGN_OR_RETURN(run, client.OpenRun(name, config));
  if (!run.conflict().empty()) return absl::FailedPreconditionError(run.conflict());
  if (run.rows() > 0) {
    return absl::AlreadyExistsError(absl::StrFormat(
        "run %s already has rows; choose another --run, or remove it with `recmeter delete`", Quoted(name)));
  }
  CLIENT_ASSIGN_OR_RETURN(writer, client.OpenWriter(run, {.membership = Membership()}));
  CLIENT_RETURN_IF_ERROR(Print(Heading(run)));

  SimulatedJob job;
  for (int64_t step = 1; step <= kSteps; ++step) {
    CLIENT_RETURN_IF_ERROR(writer.Write(job.Step(kBatchRows, step >= kFirstBrokenStep && step <= kLastBrokenStep)));
    if (step != 1 && step % kStepsPerLine != 0) continue;
    CLIENT_RETURN_IF_ERROR(writer.Flush());
    CLIENT_ASSIGN_OR_RETURN(snapshot, client.GetSnapshot(name));
    CLIENT_RETURN_IF_ERROR(Print(Line(step, snapshot)));
  }
  return writer.Close();
}

absl::Status FindFault(const Client& client, const std::string& name) {
  v1::ExplainChangeRequest request;
  request.set_run(name);
  request.set_task(SimulatedJob::kTasks[0]);
  CLIENT_ASSIGN_OR_RETURN(explanation, client.Explain(request));
  return Print(absl::StrFormat(
      "\nA fault was planted, which the lines above hide: in steps %d to %d, a feature had the wrong sign in Brazil.\n"
      "`recmeter explain`, told nothing of it, looks for the worst spike and its cause:\n\n%s",
      kFirstBrokenStep, kLastBrokenStep, ExplanationText(explanation)));
}

absl::Status Demo(const Flags& flags) {
  std::unique_ptr<PrivateDaemon> daemon;
  ConnectionOptions connection = ConnectionOptions::FromEnvironment();
  connection.address = flags.server;
  if (flags.server.empty()) {
    CLIENT_ASSIGN_OR_RETURN(started, PrivateDaemon::Join({.flags = {"--backend", flags.backend}}));
    daemon = std::move(started);
    connection = {.address = daemon->address()};
  }
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(connection));
  CLIENT_RETURN_IF_ERROR(Train(client, flags.run));
  CLIENT_RETURN_IF_ERROR(FindFault(client, flags.run));
  return Print(daemon ? "\nTry your own predictions: recmeter eval FILE.csv\n"
                      : "\nThe run stays on the daemon; `recmeter get` shows all its metrics.\n");
}

}  // namespace
}  // namespace recmeter::client

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): CLI11 throws if options contradict each other.
  recmeter::client::Flags flags;
  CLI::App app("Streams a simulated two-task training job into a daemon, and finds a fault in it.", "recmeter-demo");
  app.set_version_flag("--version", "recmeter-demo " RECMETER_VERSION);
  app.footer("Example:\n  recmeter-demo --server 127.0.0.1:50551");
  CLI::Option* server = app.add_option("--server", flags.server, "Use this daemon instead of a private one");
  app.add_option("--backend", flags.backend, "The private daemon's engine (auto)")
      ->check(CLI::IsMember({"auto", "gpu", "cpu"}))
      ->excludes(server);
  app.add_option("--run", flags.run, "The run's name (demo)");
  if (const auto code = recmeter::client::ParseFlags(app, argc, argv)) return *code;
  return recmeter::client::Conclude(recmeter::client::Demo(flags));
}
