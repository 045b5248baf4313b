// Times a running daemon under one job of many ranks, and checks its window against the oracle's. Prints JSON.

#include <time.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <latch>
#include <optional>
#include <string>
#include <thread>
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

// A prime, so that batches that change places change the window.
constexpr int64_t kDistinctBatches = 251;
constexpr int64_t kRingBytes = 8 << 20;
// As Python's `latest`.
constexpr absl::Duration kWatchInterval = absl::Milliseconds(500);

struct Settings {
  std::string server;
  pid_t daemon_pid = 0;
  uint32_t ranks = 128;
  int64_t window_rows = 10'000'000;
  int64_t batch_rows = 1'056;
  int64_t steps = 100;
  double steps_per_second = 0;
};

class Job {
 public:
  explicit Job(const Settings& settings)
      : settings_(settings),
        rows_(test::RandomRows({{TaskPlan{}}, settings.window_rows},
                               {.rows = kDistinctBatches * settings.batch_rows, .weights = test::Weights::kModerate})) {
  }

  absl::StatusOr<nlohmann::json> Run() {
    for (uint32_t rank = 0; rank < settings_.ranks; ++rank) RECMETER_RETURN_IF_ERROR(Open(rank));
    // Not timed: the ranks join, and the daemon opens the window.
    RECMETER_RETURN_IF_ERROR(OnEachRank([&](Rank& rank) { return Train(rank, 0, 1); }));
    if (settings_.steps_per_second > 0) RECMETER_RETURN_IF_ERROR(OnEachRank(StartWatching));

    RECMETER_ASSIGN_OR_RETURN(const double cpu_before, DaemonMicroseconds());
    Stopwatch stopwatch;
    RECMETER_RETURN_IF_ERROR(OnEachRank([&](Rank& rank) { return Train(rank, 1, 1 + settings_.steps); }));
    const client::Client& client = ranks_.front().client;
    RECMETER_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(kRun, {.metrics = {"window.auc"}}));
    const double microseconds = stopwatch.Lap();
    RECMETER_ASSIGN_OR_RETURN(const double cpu_after, DaemonMicroseconds());

    RECMETER_RETURN_IF_ERROR(OnEachRank([](Rank& rank) { return rank.writer.Close(); }));
    RECMETER_RETURN_IF_ERROR(Check(snapshot));
    RECMETER_RETURN_IF_ERROR(client.DeleteRun(kRun));
    int64_t snapshots = 0;
    for (const Rank& rank : ranks_) snapshots += rank.snapshots;
    const auto batches = static_cast<double>(settings_.steps * settings_.ranks);
    return nlohmann::json{{"rows_per_second", batches * static_cast<double>(settings_.batch_rows) / microseconds * 1e6},
                          {"daemon_us_per_batch", (cpu_after - cpu_before) / batches},
                          {"snapshots", snapshots}};
  }

 private:
  static constexpr const char* kRun = "ranks";

  struct Rank {
    uint32_t number = 0;
    client::Client client;
    client::Writer writer;
    std::optional<client::Watcher> watcher;
    int64_t snapshots = 0;
  };

  absl::Status Open(uint32_t rank) {
    RECMETER_ASSIGN_OR_RETURN(const client::Client client, client::Client::Create({.address = settings_.server}));
    v1::RunConfig config;
    config.add_tasks()->set_name("click");
    config.set_window_rows(settings_.window_rows);
    RECMETER_ASSIGN_OR_RETURN(const v1::RunInfo run, client.OpenRun(kRun, config));
    const client::WriterOptions options{.membership = client::Membership{rank, settings_.ranks, "launch"},
                                        .max_pending_bytes = kRingBytes};
    RECMETER_ASSIGN_OR_RETURN(client::Writer writer, client.OpenWriter(run, options));
    ranks_.push_back({.number = rank, .client = client, .writer = std::move(writer)});
    return absl::OkStatus();
  }

  static absl::Status StartWatching(Rank& rank) {
    RECMETER_ASSIGN_OR_RETURN(rank.watcher, rank.client.Watch(kRun, {.interval = kWatchInterval, .rank = rank.number}));
    return rank.watcher->Next(absl::Minutes(1)).status();
  }

  // Each on a thread of its own.
  template <typename Work>
  absl::Status OnEachRank(const Work& work) {
    began_ = std::chrono::steady_clock::now();
    std::vector<std::future<absl::Status>> threads;
    std::latch ready(std::ssize(ranks_));
    const auto start = [&](Rank* rank) {
      ready.arrive_and_wait();
      return work(*rank);
    };
    for (Rank& rank : ranks_) threads.push_back(std::async(std::launch::async, start, &rank));
    absl::Status status;
    for (auto& thread : threads) status.Update(thread.get());
    return status;
  }

  int64_t FirstRowOf(int64_t step, int64_t rank) const {
    return (step * settings_.ranks + rank) % kDistinctBatches * settings_.batch_rows;
  }

  absl::Status Train(Rank& rank, int64_t first_step, int64_t end_step) const {
    const test::TaskRows& task = rows_.tasks[0];
    for (int64_t step = first_step; step < end_step; ++step) {
      const int64_t first = FirstRowOf(step, rank.number);
      const auto column = [&](const auto& values) { return client::Column(&values[first], settings_.batch_rows); };
      RECMETER_RETURN_IF_ERROR(
          rank.writer.Write({{column(task.predictions)}, {column(task.labels)}, {column(task.weights)}}));
      if (!rank.watcher) continue;
      std::this_thread::sleep_until(began_ + std::chrono::duration<double>(step) / settings_.steps_per_second);
      const absl::Status watched = rank.watcher->Next(absl::ZeroDuration()).status();
      if (!absl::IsDeadlineExceeded(watched)) RECMETER_RETURN_IF_ERROR(watched);
      rank.snapshots += watched.ok() ? 1 : 0;
    }
    return rank.writer.Flush();
  }

  absl::StatusOr<double> DaemonMicroseconds() const {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(settings_.daemon_pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
      return absl::NotFoundError(absl::StrCat("there is no process ", settings_.daemon_pid));
    }
    return absl::ToDoubleMicroseconds(absl::DurationFromTimespec(time));
  }

  absl::Status Check(const v1::Snapshot& snapshot) const {
    const int64_t total_rows = (1 + settings_.steps) * settings_.ranks * settings_.batch_rows;
    const test::TaskRows& sent = rows_.tasks[0];
    test::TaskRows window;
    for (int64_t place = std::max<int64_t>(total_rows - settings_.window_rows, 0); place < total_rows; ++place) {
      const int64_t batch = place / settings_.batch_rows;
      const int64_t row = FirstRowOf(batch / settings_.ranks, batch % settings_.ranks) + place % settings_.batch_rows;
      window.predictions.push_back(sent.predictions[row]);
      window.labels.push_back(sent.labels[row]);
      window.weights.push_back(sent.weights[row]);
    }
    const oracle::Rows rows{.predictions = window.predictions, .labels = window.labels, .weights = window.weights};
    const double error = std::abs(snapshot.tasks(0).window(0).value() - oracle::Auc(rows).value_or(-1));
    if (snapshot.rows() == total_rows && snapshot.late_rows() == 0 && error <= test::kTolerance)
      return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("the daemon has ", snapshot.rows(), " of ", total_rows, " rows, ",
                                            snapshot.late_rows(), " of them late, and its AUC is off by ", error));
  }

  const Settings settings_;
  const test::Rows rows_;
  std::vector<Rank> ranks_;
  std::chrono::steady_clock::time_point began_;
};

int Main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times a running daemon under one job of many ranks, and checks its window against the oracle's.");
  app.add_option("--server", settings.server)->required();
  app.add_option("--daemon-pid", settings.daemon_pid)->required();
  app.add_option("--ranks", settings.ranks)->check(CLI::PositiveNumber);
  app.add_option("--window-rows", settings.window_rows)->check(CLI::PositiveNumber);
  app.add_option("--batch-rows", settings.batch_rows)->check(CLI::PositiveNumber);
  app.add_option("--steps", settings.steps)->check(CLI::PositiveNumber);
  app.add_option("--steps-per-second", settings.steps_per_second, "The ranks keep this pace, and watch their run");
  CLI11_PARSE(app, argc, argv);
  return PrintReport(Job(settings).Run());
}

}  // namespace
}  // namespace recmeter::bench

int main(int argc, char** argv) { return recmeter::bench::Main(argc, argv); }
