// Times a running daemon through the C++ client, and checks its values against the oracle. Prints JSON.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "nlohmann/json.hpp"
#include "recmeter/client.h"
#include "tests/bench/program.h"
#include "tests/bench/timing.h"
#include "tests/engine/compare.h"
#include "tests/engine/random_rows.h"

namespace recmeter::bench {
namespace {

// Every stream sends the same few batches again and again, so whatever their order the lifetime values are known.
constexpr int64_t kDistinctBatches = 16;

struct Settings {
  std::string server;
  int runs = 1;
  int streams = 1;
  int pollers = 0;
  int64_t window_rows = 10'000'000;
  int64_t batch_rows = 65'536;
  int64_t laps = 100;
  int64_t groups = 0;
  test::Scores scores = test::Scores::kSmooth;
  bool round_trip = false;
  bool acknowledged = false;
  bool copy_only = false;
  bool keep = false;
};

double ValueOf(const google::protobuf::RepeatedPtrField<v1::MetricValue>& values, std::string_view name) {
  for (const v1::MetricValue& metric : values) {
    if (metric.name() == name && metric.has_value()) return metric.value();
  }
  return std::nan("");
}

absl::Status CheckRows(int64_t found, int64_t sent) {
  if (found == sent) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the server has ", found, " of ", sent, " rows"));
}

class Benchmark {
 public:
  explicit Benchmark(const Settings& settings)
      : settings_(settings),
        plan_{{TaskPlan{}}, settings.window_rows},
        rows_(test::RandomRows(plan_, {.rows = kDistinctBatches * settings.batch_rows,
                                       .scores = settings.scores,
                                       .weights = test::Weights::kModerate,
                                       .groups = settings.groups})) {}

  absl::StatusOr<nlohmann::json> Run() {
    RECMETER_ASSIGN_OR_RETURN(const client::Client client, Connect());
    v1::RunConfig config;
    config.add_tasks()->set_name("click");
    config.set_window_rows(settings_.window_rows);
    config.set_grouping_keys(settings_.groups > 0);
    for (int i = 0; i < settings_.runs; ++i) {
      RECMETER_ASSIGN_OR_RETURN(runs_.emplace_back(), client.OpenRun(absl::StrCat("bench-", i), config));
    }

    std::vector<Sender> senders;
    for (int i = 0; i < settings_.streams; ++i) {
      RECMETER_ASSIGN_OR_RETURN(Sender sender, OpenSender(runs_[i % runs_.size()]));
      senders.push_back(std::move(sender));
    }

    std::vector<std::future<absl::Status>> pollers(settings_.pollers);
    std::vector<std::future<absl::Status>> streams;
    Stopwatch stopwatch;
    for (auto& poller : pollers) poller = std::async(std::launch::async, &Benchmark::Poll, this);
    for (Sender& sender : senders) {
      streams.push_back(std::async(std::launch::async, &Benchmark::Stream, this, std::ref(sender)));
    }
    absl::Status status;
    for (auto& stream : streams) status.Update(stream.get());
    const double microseconds = stopwatch.Lap();
    done_ = true;
    for (auto& poller : pollers) status.Update(poller.get());
    for (Sender& sender : senders) status.Update(sender.writer.Close());
    RECMETER_RETURN_IF_ERROR(status);
    RECMETER_RETURN_IF_ERROR(settings_.copy_only ? CheckCopied(client) : CheckAndDelete(client));

    nlohmann::json report = {{"rows_per_second", static_cast<double>(TotalRows()) / microseconds * 1e6},
                             {"polls", polls_.load()}};
    if (settings_.round_trip) report["us"] = round_trips_.Summary();
    return report;
  }

 private:
  struct Sender {
    std::string run;
    client::Client client;
    client::Writer writer;
  };

  absl::StatusOr<client::Client> Connect() const { return client::Client::Create({.address = settings_.server}); }

  absl::StatusOr<Sender> OpenSender(const v1::RunInfo& run) const {
    RECMETER_ASSIGN_OR_RETURN(const client::Client client, Connect());
    client::WriterOptions options;
    if (settings_.round_trip) options.membership.emplace();
    RECMETER_ASSIGN_OR_RETURN(client::Writer writer, client.OpenWriter(run, options));
    return Sender{run.name(), client, std::move(writer)};
  }

  int64_t TotalRows() const { return settings_.streams * settings_.laps * rows_.Count(); }

  client::Batch BatchAt(int64_t first) const {
    const auto column = [&](const auto& values) { return client::Column(values.data() + first, settings_.batch_rows); };
    const test::TaskRows& task = rows_.tasks[0];
    client::Batch batch = {{column(task.predictions)}, {column(task.labels)}, {column(task.weights)}};
    if (!rows_.keys.empty()) batch.grouping_keys = column(rows_.keys);
    return batch;
  }

  // Ends when the daemon has computed with every row, not merely taken it.
  absl::Status Stream(Sender& sender) {
    for (int64_t i = 0; i < settings_.laps * kDistinctBatches; ++i) {
      Stopwatch stopwatch;
      RECMETER_RETURN_IF_ERROR(sender.writer.Write(BatchAt(i % kDistinctBatches * settings_.batch_rows)));
      if (!settings_.round_trip) continue;
      RECMETER_RETURN_IF_ERROR(settings_.acknowledged ? sender.writer.Flush() : ReadStep(sender, i + 1));
      round_trips_.Add(stopwatch.Lap());
    }
    RECMETER_RETURN_IF_ERROR(sender.writer.Flush());
    return sender.client.GetSnapshot(sender.run, {.metrics = {"window.auc", "ne"}}).status();
  }

  // As a trainer's `compute` does, it names the step instead of waiting for the acknowledgement.
  absl::Status ReadStep(const Sender& sender, int64_t step) const {
    const client::ReadOptions options = {.metrics = {"window.auc", "ne"}, .wait = client::StepWait{.step = step}};
    RECMETER_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, sender.client.GetSnapshot(sender.run, options));
    return CheckRows(snapshot.rows(), step * settings_.batch_rows);
  }

  absl::Status Poll() {
    RECMETER_ASSIGN_OR_RETURN(const client::Client client, Connect());
    for (; !done_; ++polls_) RECMETER_RETURN_IF_ERROR(client.GetSnapshot(runs_[0].name()).status());
    return absl::OkStatus();
  }

  absl::Status CheckAndDelete(const client::Client& client) const {
    const oracle::Rows rows = test::OracleRows(plan_, rows_, 0, 0, rows_.Count());
    const double auc = oracle::Auc(rows).value_or(0);
    const double ne = oracle::AdditiveMetrics(rows).at("ne").value_or(0);
    int64_t total_rows = 0;
    for (const v1::RunInfo& run : runs_) {
      RECMETER_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(run.name()));
      total_rows += snapshot.rows();
      const auto& lifetime = snapshot.tasks(0).lifetime();
      const double auc_tolerance = ValueOf(lifetime, "auc_error_bound") + test::kTolerance;
      const bool agrees = std::abs(ValueOf(lifetime, "auc") - auc) <= auc_tolerance &&
                          std::abs(ValueOf(lifetime, "ne") - ne) <= test::kTolerance;
      if (!agrees || !WindowAgrees(snapshot))
        return absl::DataLossError(absl::StrCat("the oracle disagrees with ", snapshot.DebugString()));
      if (!settings_.keep) RECMETER_RETURN_IF_ERROR(client.DeleteRun(run.name()));
    }
    return CheckRows(total_rows, TotalRows());
  }

  // The order of the rows, and so the window, is known only where a run has one stream.
  bool WindowAgrees(const v1::Snapshot& snapshot) const {
    if (settings_.streams != 1 || settings_.round_trip) return true;
    const test::TaskRows& sent = rows_.tasks[0];
    test::TaskRows window;
    for (int64_t row = std::max<int64_t>(TotalRows() - settings_.window_rows, 0); row < TotalRows(); ++row) {
      window.predictions.push_back(sent.predictions[row % rows_.Count()]);
      window.labels.push_back(sent.labels[row % rows_.Count()]);
      window.weights.push_back(sent.weights[row % rows_.Count()]);
    }
    const oracle::Rows rows{.predictions = window.predictions, .labels = window.labels, .weights = window.weights};
    return std::abs(ValueOf(snapshot.tasks(0).window(), "auc") - oracle::Auc(rows).value_or(0)) <= test::kTolerance;
  }

  absl::Status CheckCopied(const client::Client& client) const {
    RECMETER_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(runs_[0].name()));
    return CheckRows(snapshot.rows(), TotalRows());
  }

  const Settings settings_;
  const Plan plan_;
  const test::Rows rows_;
  std::vector<v1::RunInfo> runs_;
  Timings round_trips_;
  std::atomic<bool> done_ = false;
  std::atomic<int64_t> polls_ = 0;
};

int Main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times a running daemon, and checks its values against the oracle.");
  app.add_option("--server", settings.server)->required();
  app.add_option("--runs", settings.runs)->check(CLI::PositiveNumber);
  auto* streams = app.add_option("--streams", settings.streams, "In all, and at least one per run");
  app.add_option("--pollers", settings.pollers, "Threads that make fresh reads of every metric without a pause");
  app.add_option("--window-rows", settings.window_rows)->check(CLI::PositiveNumber);
  app.add_option("--batch-rows", settings.batch_rows)->check(CLI::PositiveNumber);
  app.add_option("--laps", settings.laps, "Each stream sends 16 batches a lap")->check(CLI::PositiveNumber);
  app.add_option("--groups", settings.groups);
  auto* round_trip =
      app.add_flag("--round-trip", settings.round_trip, "Read a snapshot after each batch")->excludes(streams);
  AddScoresOption(app, settings.scores);
  app.add_flag("--acknowledged", settings.acknowledged, "End a round trip at the acknowledgement instead")
      ->needs(round_trip);
  app.add_flag("--copy-only", settings.copy_only, "The server is copy_server");
  app.add_flag("--keep", settings.keep, "Leave the runs in the daemon");
  CLI11_PARSE(app, argc, argv);
  return PrintReport(Benchmark(settings).Run());
}

}  // namespace
}  // namespace recmeter::bench

int main(int argc, char** argv) { return recmeter::bench::Main(argc, argv); }
