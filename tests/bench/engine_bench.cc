// Times an engine from a batch to its totals, and checks those totals against the oracle. Prints JSON.

#include <algorithm>
#include <future>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "gpu/gpu_engine.h"
#include "metrics/cpu/cpu_engine.h"
#include "metrics/families/catalogue.h"
#include "metrics/status_macros.h"
#include "nlohmann/json.hpp"
#include "tests/bench/program.h"
#include "tests/bench/timing.h"
#include "tests/engine/compare.h"
#include "tests/engine/pack_batch.h"
#include "tests/engine/random_rows.h"
#include "tests/engine/selections.h"

namespace recmeter::bench {
namespace {

struct Settings {
  std::string backend = "gpu";
  std::string work = "stream";
  bool cuda_graph = true;
  int tasks = 1;
  int64_t window_rows = 10'000'000;
  int64_t batch_rows = 65'536;
  int64_t repeats = 400;
  int64_t groups = 0;
  test::Scores scores = test::Scores::kSmooth;
  std::string metrics = "default";
  bool auc_only = false;
  bool pinned = false;
  bool take_turn = false;
};

// "additive" stands for the defaults and every additive binary metric that needs no further column.
std::vector<std::string> NamesOf(const std::string& metrics) {
  if (metrics != "additive") return {metrics};
  std::vector<std::string> names = {"default"};
  for (const Metric& metric : MetricsByName()) {
    if (FamilyOf(metric.recipe) == Family::kAdditive && (metric.kinds & kBinary) != 0 &&
        !metric.arguments.starts_with("input")) {
      names.emplace_back(metric.name);
    }
  }
  return names;
}

class Benchmark {
 public:
  explicit Benchmark(Settings settings) : settings_(std::move(settings)) {}

  absl::StatusOr<nlohmann::json> Run() {
    const TaskConfig task = {"", settings_.auc_only ? TaskKind::kScore : TaskKind::kProbability,
                             NamesOf(settings_.metrics)};
    RECMETER_ASSIGN_OR_RETURN(
        selection_, Select(std::vector(settings_.tasks, task), settings_.groups > 0 ? Keys::kPresent : Keys::kAbsent));
    selection_.plan.window_rows = settings_.window_rows;
    report_["values"] = selection_.tasks[0].size();
    GenerateRows();
    CutBatches();
    WaitForTurn("ready");
    RECMETER_ASSIGN_OR_RETURN(const Totals totals, Measure());
    WaitForTurn("measured");
    RECMETER_RETURN_IF_ERROR(CheckAgainstCpu(totals));
    RECMETER_RETURN_IF_ERROR(Check(totals));
    return report_;
  }

 private:
  // Lets the caller prepare and check several benchmarks at once, and still measure one at a time.
  void WaitForTurn(const char* news) const {
    if (!settings_.take_turn) return;
    std::cout << news << "\n" << std::flush;
    std::cin.get();
  }

  void GenerateRows() {
    const int64_t fresh_rows = settings_.work == "evaluation" ? 0 : settings_.repeats * settings_.batch_rows;
    std::vector<std::future<test::Rows>> tasks;
    for (size_t task = 0; task < plan_.tasks.size(); ++task) {
      tasks.push_back(std::async(std::launch::async, test::RandomRows, OneTaskPlan(),
                                 test::StreamShape{.rows = settings_.window_rows + fresh_rows,
                                                   .seed = task + 1,
                                                   .scores = settings_.scores,
                                                   .weights = test::Weights::kModerate,
                                                   .groups = settings_.groups}));
    }
    for (auto& task : tasks) {
      test::Rows rows = task.get();
      rows_.tasks.push_back(std::move(rows.tasks[0]));
      rows_.keys = std::move(rows.keys);
    }
  }

  // Those that are timed.
  void CutBatches() {
    const int64_t begin = settings_.work == "evaluation" ? 0 : settings_.window_rows;
    if (settings_.pinned) ring_.resize((rows_.Count() - begin + settings_.batch_rows) * plan_.RowBytes());
    std::span<std::byte> room = ring_;
    for (int64_t first = begin; first < rows_.Count(); first += settings_.batch_rows) {
      const BatchView batch = rows_.View(first, std::min(first + settings_.batch_rows, rows_.Count()));
      batches_.push_back(settings_.pinned ? test::PackBatch(batch, room) : batch);
    }
  }

  Plan OneTaskPlan() const { return {{plan_.tasks[0]}, plan_.window_rows}; }

  absl::StatusOr<Totals> Measure() {
    std::unique_ptr<Engine> engine = CreateCpuEngine();
    if (settings_.backend == "gpu") {
      RECMETER_ASSIGN_OR_RETURN(engine,
                                gpu::CreateGpuEngine({.cuda_graph = settings_.cuda_graph, .counters = &counters_}));
    }
    std::unique_ptr<Pin> pin;
    if (settings_.pinned) {
      RECMETER_ASSIGN_OR_RETURN(pin, engine->PinMemory(ring_));
    }
    return settings_.work == "evaluation" ? MeasureEvaluation(*engine) : MeasureWindow(*engine);
  }

  absl::StatusOr<Totals> MeasureWindow(Engine& engine) {
    const int64_t idle_bytes = counters_.device_bytes;
    RECMETER_ASSIGN_OR_RETURN(const auto window, engine.OpenWindow(plan_));
    report_["scratch_bytes"] = counters_.scratch_bytes;
    report_["run_bytes"] = counters_.device_bytes - idle_bytes - counters_.scratch_bytes;
    RECMETER_RETURN_IF_ERROR(window->Append(rows_.View(0, settings_.window_rows)));
    RECMETER_ASSIGN_OR_RETURN(Totals totals, window->Wait(Depth::kStreaming));

    const gpu::EngineCounters before = counters_;
    const bool is_read = settings_.work == "read";
    Timings staging;
    Timings replay;
    Timings full_pass;
    Timings whole;
    for (const BatchView& batch : batches_) {
      Stopwatch stopwatch;
      RECMETER_RETURN_IF_ERROR(window->Append(batch));
      const double append_us = stopwatch.Lap();
      staging.Add(append_us);
      RECMETER_ASSIGN_OR_RETURN(totals, window->Wait(is_read ? Depth::kFull : Depth::kStreaming));
      // From pinned memory, Append is the copy to the device.
      const double replay_us = stopwatch.Lap() + (is_read || settings_.pinned ? append_us : 0.0);
      replay.Add(replay_us);
      if (settings_.work != "full") continue;
      RECMETER_ASSIGN_OR_RETURN(totals, window->Wait(Depth::kFull));
      const double pass_us = stopwatch.Lap();
      full_pass.Add(pass_us);
      whole.Add(replay_us + pass_us);
    }
    report_["staging_us"] = staging.Summary();
    report_["us"] = settings_.work == "full" ? full_pass.Summary() : replay.Summary();
    if (settings_.work == "full") report_["whole_us"] = whole.Summary();
    report_["replays"] = counters_.replays - before.replays;
    report_["rebuilds"] = counters_.rebuilds - before.rebuilds;
    return totals;
  }

  absl::StatusOr<Totals> MeasureEvaluation(Engine& engine) {
    Timings sealing;
    Timings whole;
    Totals totals;
    for (int64_t i = 0; i < settings_.repeats; ++i) {
      Stopwatch from_start;
      RECMETER_ASSIGN_OR_RETURN(const auto evaluation, engine.OpenEvaluation(plan_));
      for (const BatchView& batch : batches_) RECMETER_RETURN_IF_ERROR(evaluation->Append(batch));
      Stopwatch stopwatch;
      RECMETER_ASSIGN_OR_RETURN(totals, evaluation->Wait());
      sealing.Add(stopwatch.Lap());
      whole.Add(from_start.Lap());
    }
    report_["us"] = sealing.Summary();
    report_["whole_us"] = whole.Summary();
    return totals;
  }

  // The oracle knows only the default metrics.
  absl::Status CheckAgainstCpu(const Totals& totals) const {
    if (plan_.accumulators.empty()) return absl::OkStatus();
    const std::unique_ptr<Engine> engine = CreateCpuEngine();
    RECMETER_ASSIGN_OR_RETURN(const auto window, engine->OpenWindow(plan_));
    RECMETER_RETURN_IF_ERROR(window->Append(rows_.View()));
    RECMETER_ASSIGN_OR_RETURN(const Totals expected, window->Wait(Depth::kFull));
    const std::string differences = test::Differences(selection_, expected, totals);
    return differences.empty() ? absl::OkStatus() : absl::DataLossError("the CPU engine disagrees:\n" + differences);
  }

  // Takes the rows apart, so that each task has a thread.
  absl::Status Check(const Totals& totals) {
    std::vector<std::future<std::string>> checks;
    for (size_t task = 0; task < plan_.tasks.size(); ++task) {
      checks.push_back(std::async(std::launch::async, [&, task] {
        test::Rows rows = {.keys = rows_.keys};
        rows.tasks.push_back(std::move(rows_.tasks[task]));
        const Totals own = {totals.rows, totals.window_rows, totals.depth, {totals.tasks[task]}};
        if (own.rows != rows.Count()) return std::string("rows are missing\n");
        return test::Mismatches(OneTaskPlan(), rows, own, test::Check::kWindowOnly);
      }));
    }
    std::string mismatches;
    for (auto& check : checks) mismatches += check.get();
    report_["groups"] = totals.tasks[0].groups.groups;
    return mismatches.empty() ? absl::OkStatus() : absl::DataLossError("the oracle disagrees:\n" + mismatches);
  }

  const Settings settings_;
  Selection selection_;
  const Plan& plan_ = selection_.plan;
  test::Rows rows_;
  std::vector<std::byte> ring_;
  std::vector<BatchView> batches_;
  gpu::EngineCounters counters_;
  nlohmann::json report_;
};

int Main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times an engine, and checks its totals against the oracle.");
  app.add_option("--backend", settings.backend)->check(CLI::IsMember({"gpu", "cpu"}));
  app.add_option("--work", settings.work,
                 "stream: a replay; full: the pass after it; read: from Append to both; evaluation: sealing one")
      ->check(CLI::IsMember({"stream", "full", "read", "evaluation"}));
  app.add_option("--cuda-graph", settings.cuda_graph);
  app.add_option("--tasks", settings.tasks)->check(CLI::Range(1, kMaxTasks));
  app.add_option("--window-rows", settings.window_rows)->check(CLI::PositiveNumber);
  app.add_option("--batch-rows", settings.batch_rows)->check(CLI::PositiveNumber);
  app.add_option("--repeats", settings.repeats)->check(CLI::PositiveNumber);
  app.add_option("--groups", settings.groups, "How many grouping keys to draw from");
  app.add_option("--metrics", settings.metrics, "One selection, or additive");
  AddScoresOption(app, settings.scores);
  app.add_flag("--auc-only", settings.auc_only, "Make the tasks of kind score, which have no loss");
  app.add_flag("--pinned", settings.pinned, "Lay the batches out in pinned memory, as in a trainer's ring");
  app.add_flag("--take-turn", settings.take_turn, "Print a line and read one before measuring, and again after");
  CLI11_PARSE(app, argc, argv);
  return PrintReport(Benchmark(settings).Run());
}

}  // namespace
}  // namespace recmeter::bench

int main(int argc, char** argv) { return recmeter::bench::Main(argc, argv); }
